package web_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/batchd/batchd/internal/testenv"
)

// A browser is a tab of headless Chromium. It notes each request and each error on its console.
type browser struct {
	t   *testing.T
	ctx context.Context

	mu       sync.Mutex
	requests []string
	errors   []string
}

func openBrowser(t *testing.T) *browser {
	options := []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(testenv.Program(t, "chromium")), chromedp.Headless, chromedp.DisableGPU, chromedp.NoFirstRun,
		chromedp.WindowSize(1280, 900), chromedp.WSURLReadTimeout(time.Minute),
	}
	for _, name := range []string{"quic", "background-networking", "component-update", "sync", "dev-shm-usage"} {
		options = append(options, chromedp.Flag("disable-"+name, true))
	}
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	b := &browser{t: t}
	b.ctx, cancel = chromedp.NewContext(ctx, chromedp.WithListener(func(event any) {
		if sent, ok := event.(*network.EventRequestWillBeSent); ok {
			b.note(&b.requests, sent.Request.URL)
		}
	}))
	t.Cleanup(cancel)
	messages := chromedp.Console(b.ctx)
	go func() {
		for message, err := range messages {
			if err == nil && (message.Type == "error" || message.Type == chromedp.ConsoleException) {
				b.note(&b.errors, message.Text)
			}
		}
	}()
	return b
}

func (b *browser) note(list *[]string, text string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	*list = append(*list, text)
}

func (b *browser) do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, actions...); err != nil {
		b.t.Fatal(err)
	}
}

func (b *browser) holds(expression string) bool {
	holds, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+expression+")"))
	return holds && err == nil
}

func (b *browser) expect(expression string) {
	b.t.Helper()
	if !b.holds(expression) {
		b.t.Fatalf("not so: %s", expression)
	}
}

// see waits for an element that shows a text.
func (b *browser) see(selector, text string) {
	b.t.Helper()
	testenv.Eventually(b.t, fmt.Sprintf("%q in %s", text, selector), func() bool {
		return b.holds(fmt.Sprintf("[...document.querySelectorAll(%q)].some(e => e.innerText.includes(%q))", selector, text))
	})
}

func (b *browser) click(selector string) {
	b.t.Helper()
	b.see(selector, "")
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

func focusOn(selector string) string {
	return fmt.Sprintf("document.activeElement.matches(%q)", selector)
}

// press tabs to an element, and presses Enter there.
func (b *browser) press(selector string) {
	b.t.Helper()
	b.see(selector, "")
	for tabs := 0; !b.holds(focusOn(selector)); tabs++ {
		if tabs == 60 {
			b.t.Fatalf("the Tab key does not reach %s", selector)
		}
		b.do(chromedp.KeyEvent(kb.Tab))
	}
	b.do(chromedp.KeyEvent(kb.Enter))
}

func (b *browser) requestCount() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.requests)
}

// expectQuiet allows the errors that hold a text, if one is given.
func (b *browser) expectQuiet(origin, allowed string) {
	b.t.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, text := range b.errors {
		if allowed == "" || !strings.Contains(text, allowed) {
			b.t.Errorf("on the console: %s", text)
		}
	}
	if len(b.requests) == 0 {
		b.t.Error("no request was noted")
	}
	for _, url := range b.requests {
		// Chromium draws its date picker from data: URLs.
		if !strings.HasPrefix(url, origin+"/") && !strings.HasPrefix(url, "data:") {
			b.t.Errorf("a request went to %s", url)
		}
	}
}
