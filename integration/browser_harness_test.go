package integration

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

// browser is a headless Chromium, driven by the WebDriver protocol. Its methods end the test when they fail.
type browser struct {
	t testing.TB
	// session is the URL beneath which its commands are.
	session string
}

// object is a JSON object in a WebDriver command.
type object = map[string]any

func startBrowser(t testing.TB) *browser {
	t.Helper()
	chromium, err := exec.LookPath("chromium")
	_, driverErr := exec.LookPath("chromedriver")
	if err = errors.Join(err, driverErr); err != nil && os.Getenv("CI") == "" {
		t.Skipf("install chromium and chromedriver to test the console: %v", err)
	}
	must(t, err)

	// Not t.TempDir, which fails the test if a dying process of the browser writes one more file.
	dir, err := os.MkdirTemp(scratch, "browser-") //nolint:usetesting // see above
	must(t, err)
	flags := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--window-size=1280,1000", "--lang=en-US", "--user-data-dir=" + filepath.Join(dir, "profile"),
	}
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox")
	}
	b := &browser{t: t, session: startDriver(t, dir) + "/session"}
	var created struct{ SessionID string }
	must(t, b.command(http.MethodPost, "", object{"capabilities": object{"alwaysMatch": object{
		"goog:chromeOptions": object{"binary": chromium, "args": flags},
		"goog:loggingPrefs":  object{"browser": "ALL", "performance": "ALL"},
		"timeouts":           object{"script": patience.Milliseconds()},
	}}}, &created))
	b.session += "/" + created.SessionID
	t.Cleanup(func() { _ = b.command(http.MethodDelete, "", nil, nil) })
	return b
}

var driverPort = regexp.MustCompile(`started successfully on port (\d+)\.`)

// startDriver returns the URL of a chromedriver that ends with the test.
func startDriver(t testing.TB, dir string) (url string) {
	t.Helper()
	var output *os.File
	eventually(t, func() error {
		if output == nil {
			output = spawnDriver(t, dir)
		}
		said, err := os.ReadFile(output.Name())
		if port := driverPort.FindSubmatch(said); port != nil {
			url = "http://127.0.0.1:" + string(port[1])
			return nil
		}
		// It picks a free IPv6 port, and gives up if the same one is taken in IPv4.
		if bytes.Contains(said, []byte("Exiting")) {
			output = nil
		}
		return errors.Join(err, fmt.Errorf("chromedriver says %q", said))
	})
	return url
}

func spawnDriver(t testing.TB, dir string) (output *os.File) {
	t.Helper()
	output, err := os.CreateTemp(dir, "driver-")
	must(t, err)
	driver := exec.Command("chromedriver", "--port=0")
	driver.Env = append(os.Environ(), "XDG_CONFIG_HOME="+dir, "XDG_CACHE_HOME="+dir)
	driver.Stdout, driver.Stderr = output, output
	driver.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	must(t, driver.Start())
	t.Cleanup(func() {
		_ = syscall.Kill(-driver.Process.Pid, syscall.SIGKILL)
		_ = driver.Wait()
		_ = output.Close()
	})
	return output
}

func (b *browser) command(method, path string, parameters object, result any) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var body bytes.Buffer
	if parameters != nil {
		if err := json.NewEncoder(&body).Encode(parameters); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, b.session+path, &body)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return errors.Join(err, fmt.Errorf("WebDriver %s %s: %s: %.500s", method, path, response.Status, reply))
	}
	return json.Unmarshal(reply, &struct{ Value any }{result})
}

func (b *browser) open(url string) {
	b.t.Helper()
	must(b.t, b.command(http.MethodPost, "/url", object{"url": url}, nil))
}

// evaluate runs the body of a function in the page.
func (b *browser) evaluate(result any, script string, arguments ...string) {
	b.t.Helper()
	must(b.t, b.command(http.MethodPost, "/execute/sync", object{"script": script, "args": append([]string{}, arguments...)}, result))
}

// act does something to the first element that matches, once there is one. A live page may replace it meanwhile.
func (b *browser) act(selector, action string, parameters object) {
	b.t.Helper()
	eventually(b.t, func() error {
		var found struct {
			ID string `json:"element-6066-11e4-a52e-4f735466cecf"`
		}
		if err := b.command(http.MethodPost, "/element", object{"using": "css selector", "value": selector}, &found); err != nil {
			return err
		}
		return b.command(http.MethodPost, "/element/"+found.ID+"/"+action, parameters, nil)
	})
}

func (b *browser) click(selector string) { b.t.Helper(); b.act(selector, "click", object{}) }

// WebDriver's codes for keys.
const (
	keyEnter = "\ue007"
	keyHome  = "\ue011"
)

func (b *browser) press(selector, keys string) {
	b.t.Helper()
	b.act(selector, "value", object{"text": keys})
}

// text returns what the elements that match show, a line for each.
func (b *browser) text(selector string) (text string) {
	b.t.Helper()
	b.evaluate(&text, `return [...document.querySelectorAll(arguments[0])]
		.filter(e => e.checkVisibility()).map(e => e.innerText).join("\n")`, selector)
	return text
}

// await waits until the elements that match show all of the texts.
func (b *browser) await(selector string, texts ...string) {
	b.t.Helper()
	eventually(b.t, func() error {
		shown := b.text(selector)
		for _, text := range texts {
			if !strings.Contains(shown, text) {
				return fmt.Errorf("%s lacks %q. The page shows:\n%s", selector, text, b.text("body"))
			}
		}
		return nil
	})
}

type logEntry struct{ Level, Source, Message string }

// log returns the entries since the last call.
func (b *browser) log(kind string) (entries []logEntry) {
	b.t.Helper()
	must(b.t, b.command(http.MethodPost, "/se/log", object{"type": kind}, &entries))
	return entries
}

// requests returns the URLs that pages have asked for since the last call. It leaves out the browser's own pages, and the
// data: URLs with which it draws its controls.
func (b *browser) requests() (urls []string) {
	b.t.Helper()
	for _, entry := range b.log("performance") {
		var event struct {
			Message struct {
				Method string
				Params json.RawMessage
			}
		}
		must(b.t, json.Unmarshal([]byte(entry.Message), &event))
		if event.Message.Method != "Network.requestWillBeSent" {
			continue
		}
		var sent struct {
			DocumentURL string
			Request     struct{ URL string }
		}
		must(b.t, json.Unmarshal(event.Message.Params, &sent))
		if strings.HasPrefix(sent.DocumentURL, "http") && !strings.HasPrefix(sent.Request.URL, "data:") {
			urls = append(urls, sent.Request.URL)
		}
	}
	return urls
}
