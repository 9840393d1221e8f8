package integration

import (
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// cliTerminal returns a terminal on which the text has been typed.
func cliTerminal(t *testing.T, typed string) *os.File {
	t.Helper()
	open := func(path string) *os.File {
		file, err := os.OpenFile(path, os.O_RDWR|unix.O_NOCTTY, 0)
		must(t, err)
		t.Cleanup(func() { _ = file.Close() })
		return file
	}
	keyboard := open("/dev/ptmx")
	must(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(keyboard.Fd()), unix.TIOCGPTN)
	must(t, err)
	terminal := open(fmt.Sprint("/dev/pts/", number))
	_, err = keyboard.WriteString(typed)
	must(t, err)
	return terminal
}

func TestCLIAsksOnATerminalBeforeATopicKeepsLess(t *testing.T) {
	t.Parallel()
	c, topic := sharedCluster(t), topicName(t)
	c.sluice("", "topic", "create", topic, "--partitions", "1", "--set", "retention.ms=9000000").expect(t, 0)
	c.awaitBrokersAgree()
	alter := func(typed string, flags ...string) outcome {
		t.Helper()
		p := cliProgram(t, c, append([]string{"topic", "alter", topic}, flags...)...)
		p.Stdin = cliTerminal(t, typed)
		return p.start().wait()
	}
	alter("\n", "--set", "retention.ms=8000000", "--partitions", "2").expect(t, 1, "Go ahead?", "nothing was changed")
	alter("y\n", "--set", "retention.ms=8000000", "--partitions", "2").expect(t, 0, "Go ahead?", "Altered topic")
	cliAwaitTopic(t, c, topic, 2, "8000000")
	// These would fail if they asked.
	alter("n\n", "--set", "retention.ms=7000000", "--yes").expect(t, 0, "this can delete records")
	alter("n\n", "--set", "retention.ms=1", "--dry-run").expect(t, 0, "this can delete records")
	alter("n\n", "--set", "retention.ms=-1").expect(t, 0)
	cliAwaitTopic(t, c, topic, 2, "-1")
}
