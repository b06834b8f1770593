// Package docs_test keeps the manual true.
package docs_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// prelude is what a snippet that is not a whole program may take for granted.
const prelude = `package snippet

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"runtime"
	"runtime/pprof"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/magpie/magpie"
)

var _ = []any{errors.New, slog.Info, http.Get, runtime.GC, pprof.Do, time.Now, errgroup.WithContext}

var (
	ctx   context.Context
	pool  *magpie.Pool
	urls  []string
	fetch func(ctx context.Context, url string) ([]byte, error)
	job   func(ctx context.Context) error
)
`

var (
	goBlock = regexp.MustCompile("(?ms)^```go\n(.*?)^```$")
	link    = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.*)$`)
)

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func pages(t *testing.T) (pages []string) {
	for _, pattern := range []string{"*.md", "../*.md"} {
		matches, err := filepath.Glob(pattern)
		require.NoError(t, err)
		pages = append(pages, matches...)
	}
	return pages
}

func TestSnippetsCompile(t *testing.T) {
	here, err := os.Getwd()
	require.NoError(t, err)
	temp, overlay := t.TempDir(), map[string]string{}
	for _, page := range pages(t) {
		text := read(t, page)
		for _, at := range goBlock.FindAllStringSubmatchIndex(text, -1) {
			code := text[at[2]:at[3]]
			source := fmt.Sprintf("//line %s:%d\n%s", filepath.Join(here, page), strings.Count(text[:at[2]], "\n")+1, code)
			if strings.HasPrefix(code, "func ") {
				source = prelude + source
			} else if !strings.HasPrefix(code, "package ") {
				source = prelude + "func _() error {\n" + source + "return nil\n}\n"
			}
			name := fmt.Sprint(len(overlay))
			require.NoError(t, os.WriteFile(filepath.Join(temp, name), []byte(source), 0o600))
			overlay[filepath.Join(here, "snippets", name, "snippet.go")] = filepath.Join(temp, name)
		}
	}
	require.NotEmpty(t, overlay)

	// The overlay puts each snippet in a package of this module, without touching the tree.
	index, err := json.Marshal(map[string]any{"Replace": overlay})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(temp, "overlay"), index, 0o600))
	build := exec.Command("go", "build", "-overlay", filepath.Join(temp, "overlay"))
	for file := range overlay {
		build.Args = append(build.Args, filepath.Dir(file))
	}
	output, err := build.CombinedOutput()
	assert.NoError(t, err, "%s", output)
}

func TestLinksLeadSomewhere(t *testing.T) {
	anchorOf := strings.NewReplacer(" ", "-", "`", "", ",", "", "?", "", "'", "")
	for _, page := range pages(t) {
		for _, match := range link.FindAllStringSubmatch(goBlock.ReplaceAllString(read(t, page), ""), -1) {
			target := page
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			_, err := os.Stat(target)
			if assert.NoError(t, err, page) && match[2] != "" {
				var anchors []string
				for _, h := range heading.FindAllStringSubmatch(read(t, target), -1) {
					anchors = append(anchors, anchorOf.Replace(strings.ToLower(h[1])))
				}
				assert.Contains(t, anchors, match[2], page)
			}
		}
	}
}
