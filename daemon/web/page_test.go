package web_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/batchd/batchd/daemon"
	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
)

const markup = `<b id=made>bold</b><script>window.ran=1</script><img src=x onerror=window.ran=1>`

// A verbatim source keeps its items' bytes as they are, where JSON would escape them.
type verbatim struct{ step.Source[string] }

func (v verbatim) Open(ctx context.Context, x *step.Execution, from step.Checkpoint) (step.Reader[string], error) {
	reader, err := v.Source.Open(ctx, x, from)
	return verbatimReader{reader}, err
}

func (verbatim) Decode(origin step.Origin) (string, error) { return string(origin.Data), nil }

type verbatimReader struct{ step.Reader[string] }

func (r verbatimReader) Read(ctx context.Context, limit step.Limit) (step.Batch[string], error) {
	b, err := r.Reader.Read(ctx, limit)
	b.Origin = func(i int) step.Origin {
		return step.Origin{Where: fmt.Sprint("comment ", i), Data: []byte(b.Items[i]), Headers: map[string][]string{"Author": {markup}}}
	}
	return b, err
}

func TestAnOperatorStartsAJobAndReplaysAnItemThatHoldsHTML(t *testing.T) {
	t.Parallel()
	var mended atomic.Bool
	var written atomic.Int64
	release := make(chan struct{})
	check := func(ctx context.Context, text string) (string, error) {
		select {
		case <-release:
		case <-ctx.Done():
			return "", ctx.Err()
		}
		switch {
		case text == "fine" || mended.Load():
			return text, nil
		case text == markup:
			return "", step.Bad(fmt.Errorf("no markup such as %s", text))
		}
		return "", step.Bad(fmt.Errorf("%q has only %d bytes", text, len(text)))
	}
	sink := step.WriteFunc[string](func(_ context.Context, items []string) error { written.Add(int64(len(items))); return nil })
	s := serve(t, daemon.Options{Jobs: []job.Job{{
		Name: "comments", Params: []job.Param{{Name: "shop", Type: step.IntParam}},
		Steps: []step.Step{step.Chunk("load", verbatim{step.List("fine", markup, "a", "\xff\x00")}, check, sink, step.Options{Skip: step.Skip{Limit: 5}})},
	}}})
	b := openBrowser(t)
	b.do(chromedp.Navigate(s.url))

	b.click(`button[aria-label="Start comments"]`)
	b.see("dialog", "shop")
	b.do(chromedp.KeyEvent("9007199254740993" + kb.Enter))
	b.see("h1", "Running")
	close(release)
	b.see("h1", "Completed")
	b.see(".values", "9007199254740993")

	// From here on, by keyboard alone.
	b.press(".tiles a")
	b.see(".coverage", "3 items in 2 groups")
	b.see(".group h2", "… has only … bytes")
	b.press(".group li:nth-child(2) .item")
	b.see(".bytes", "000000  ff 00")
	b.press(".group + .group .item")
	b.see(".bytes", markup)
	b.see(".details", "Author: "+markup)
	b.see(".group h2", "no markup such as <b id=made>")

	polled := b.requestCount()
	testenv.Eventually(t, "a live update", func() bool { return b.requestCount() > polled+2 })
	b.expect(focusOn(`.group + .group .item[aria-expanded="true"]:focus-visible`))
	b.expect(`!window.ran && !document.querySelector("#made, main script, main img")`)

	mended.Store(true)
	b.press(`.group + .group [aria-label="Dry run this item"]`)
	b.see("dialog", "comment 1")
	b.do(chromedp.KeyEvent(kb.Escape))
	b.press(`.group + .group [aria-label="Replay this item"]`)
	b.press("dialog .primary")
	b.see(".report", "1 item passed")
	b.see(".group + .group .item", "Resolved")

	b.press(`[aria-label="Dismiss this group"]`)
	b.press("dialog .danger")
	b.see("#toast", "2 items dismissed")
	s.ask("GET /api/skipped/comments", "").expect(http.StatusOK, `"items":[]`)
	if got := written.Load(); got != 2 {
		t.Errorf("%d items were written, want the fine one and the replayed one", got)
	}
	b.expectQuiet(s.url, "")
}

func TestALongListIsPagedAndAHiddenPageAsksForNothing(t *testing.T) {
	t.Parallel()
	refuse := func(_ context.Context, n int) (int, error) { return 0, step.Bad(fmt.Errorf("%d is refused", n)) }
	load := step.Chunk("load", step.Range(1, 600), refuse, discard[int](), step.Options{Skip: step.Skip{Limit: 600}})
	s := serve(t, daemon.Options{Jobs: []job.Job{{Name: "rows", Steps: []step.Step{load}}}})
	s.ask("POST /api/start/rows", `{"wait": true}`).expect(http.StatusOK, `"skipped":600`)
	b := openBrowser(t)
	b.do(chromedp.Navigate(s.url + "/#/jobs/rows/skipped"))
	b.see(".coverage", "only the items loaded so far: 500 items")
	b.press(".coverage button")
	b.see(".coverage", "600 items in 1 group, by error")

	// A refresh calls fetch before it first waits, so the count needs no clock.
	const fetchesWhen = `(() => {
		const real = fetch;
		let fetches = 0;
		window.fetch = (...args) => (fetches++, real(...args));
		Object.defineProperty(document, "hidden", {value: %t, configurable: true});
		document.dispatchEvent(new Event("visibilitychange"));
		dispatchEvent(new HashChangeEvent("hashchange"));
		window.fetch = real;
		return fetches;
	})()`
	b.expect(fmt.Sprintf(fetchesWhen, true) + " === 0")
	b.expect(fmt.Sprintf(fetchesWhen, false) + " > 0")
	b.expectQuiet(s.url, "")
}

func TestAnActionOnAGroupTakesAllOfItAndNoOther(t *testing.T) {
	t.Parallel()
	// One error has the whole of the other in it, and the first page has only part of each group.
	refuse := func(_ context.Context, n int) (int, error) {
		return 0, step.Bad(fmt.Errorf("%d is refused%s", n, strings.Repeat(" for ever", n%3/2)))
	}
	load := step.Chunk("load", step.Range(1, 600), refuse, discard[int](), step.Options{Skip: step.Skip{Limit: 600}})
	s := serve(t, daemon.Options{Jobs: []job.Job{{Name: "rows", Description: "Loads <b>rows</b>", Steps: []step.Step{load}}}})
	s.ask("POST /api/start/rows", `{"wait": true}`).expect(http.StatusOK, `"skipped":600`)
	b := openBrowser(t)
	b.do(chromedp.Navigate(s.url + "/#/jobs/rows/skipped"))
	b.see(".description", "Loads <b>rows</b>")
	b.press(`[aria-label="Replay this group"]`)
	b.press("dialog .primary")
	b.see(".report", "0 items passed, and 400 failed again")
	b.press(`.group:has(+ .group) [aria-label="Dismiss this group"]`)
	b.press("dialog .danger")
	b.see("#toast", "400 items dismissed")
	b.see(".coverage", "200 items in 1 group")
	b.see(".group h2", "… is refused for ever")
	b.expectQuiet(s.url, "")
}

func TestAnOperatorSignsInAndStopsARun(t *testing.T) {
	t.Parallel()
	wait := step.Tasklet("wait", func(ctx context.Context, _ *step.Execution) (step.Repeat, error) {
		<-ctx.Done()
		return step.Finished, ctx.Err()
	})
	s := serve(t, daemon.Options{Token: token, Jobs: []job.Job{{Name: "slow", Steps: []step.Step{wait}}}})
	s.ask("POST /api/start/slow", "", "Authorization: Bearer "+token).expect(http.StatusOK, "")
	b := openBrowser(t)
	b.do(chromedp.Navigate(s.url + "/#/jobs/slow"))
	b.click("input")
	b.do(chromedp.KeyEvent(token + kb.Enter))
	b.see("h1", "slow") // The link outlasts the sign-in.

	b.press("a.id")
	b.see("h1", "Running")
	for _, act := range []string{"Stop Stopped", "Abandon Abandoned"} {
		label, status, _ := strings.Cut(act, " ")
		b.press(`button[data-key="` + label + `"]`)
		b.press("dialog .danger")
		b.see("h1", status)
	}
	b.press("#service button")
	b.see("form", "Sign in")
	b.expectQuiet(s.url, "401")
}
