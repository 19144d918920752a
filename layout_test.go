package batchd_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/batchd/batchd/"

// layers run from the top down, and a package imports only its own layer and those below. The connectors
// under step/ share one layer.
var layers = []string{"cmd", "cli", "daemon", "config", "stream", "step/", "job", "item", "kv", "step"}

func layerOf(pkg string) int {
	top, _, nested := strings.Cut(pkg, "/")
	if top == "step" && nested {
		top = "step/"
	}
	return slices.Index(layers, top)
}

func connectorOf(pkg string) string {
	if parts := strings.Split(pkg, "/"); parts[0] == "stream" {
		return "stream"
	} else if parts[0] == "step" && len(parts) > 1 {
		return parts[1]
	}
	return ""
}

// fault says why pkg may not import another package, or returns "".
func fault(pkg, imported string) string {
	own, isOwn := strings.CutPrefix(imported, module)
	from, to := connectorOf(pkg), connectorOf(own)
	foreign := func(name string) bool { return !isOwn && strings.Contains(imported, name) }
	switch {
	case pkg == "step" && slices.ContainsFunc([]string{"nats", "pebble", "pgx", "yaml"}, foreign):
		return "the engine knows no NATS, Pebble, SQL or YAML"
	case foreign("nats-server") && pkg != "stream/embedded":
		return "only stream/embedded links the server"
	case !isOwn || strings.HasPrefix(own, "internal/"):
		return ""
	case layerOf(own) < layerOf(pkg):
		return "imports point down only"
	case from != "" && (own == "job" || to != "" && to != from):
		return "a connector imports neither job nor another connector"
	case pkg == "config" && to != "":
		return "config imports no connector"
	case own == "stream/embedded" && layerOf(pkg) > layerOf("cli"):
		return "only the commands start the embedded server"
	}
	return ""
}

func TestImportsPointDown(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	seen := map[int]bool{}
	for line := range strings.Lines(string(out)) {
		fields := strings.Fields(line)
		pkg := strings.TrimPrefix(fields[0], module)
		if layerOf(pkg) < 0 {
			continue
		}
		seen[layerOf(pkg)] = true
		for _, imported := range fields[1:] {
			if why := fault(pkg, imported); why != "" {
				t.Errorf("%s imports %s: %s", pkg, imported, why)
			}
		}
	}
	if len(seen) != len(layers) {
		t.Errorf("found packages in %d of the %d layers", len(seen), len(layers))
	}
}
