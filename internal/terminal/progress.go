package terminal

import (
	"io"
	"sync"
	"time"

	"golang.org/x/term"
)

const (
	redrawInterval = 200 * time.Millisecond
	clearLine      = "\r\x1b[K"
)

// A Progress keeps one line of a terminal up to date. Where there is no terminal it shows nothing.
type Progress struct {
	screen io.Writer
	done   chan struct{}
	drawer sync.WaitGroup

	mu    sync.Mutex
	shown bool
}

// ShowProgress shows what status returns until Stop is called. Work that ends quickly shows nothing. Status is
// called from another goroutine.
func ShowProgress(screen io.Writer, status func() string) *Progress {
	p := &Progress{screen: screen, done: make(chan struct{})}
	if !Animates(screen) {
		return p
	}
	p.drawer.Go(func() {
		ticker := time.NewTicker(redrawInterval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				p.draw(status())
			case <-p.done:
				p.draw("")
				return
			}
		}
	})
	return p
}

func (p *Progress) draw(status string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if status == "" && !p.shown {
		return
	}
	line := []rune(Escape(status))
	if file, ok := p.screen.(interface{ Fd() uintptr }); ok {
		if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
			line = line[:min(len(line), width-1)] // a line that wraps cannot be redrawn
		}
	}
	p.shown = status != ""
	_, _ = io.WriteString(p.screen, clearLine+string(line))
}

// Println prints a line that stays, above the progress.
func (p *Progress) Println(line string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	line = Escape(line) + "\n"
	if p.shown {
		line, p.shown = clearLine+line, false
	}
	_, _ = io.WriteString(p.screen, line)
}

// Stop removes the line. It is called once.
func (p *Progress) Stop() {
	close(p.done)
	p.drawer.Wait()
}
