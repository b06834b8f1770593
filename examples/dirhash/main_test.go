//go:build linux

package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const sumOfABC = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"

func writeFiles(t *testing.T, content string, names ...string) {
	for _, name := range names {
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o700))
		require.NoError(t, os.WriteFile(name, []byte(content), 0o600))
	}
}

func TestSha256sumAcceptsOddNames(t *testing.T) {
	t.Chdir(t.TempDir())
	names := []string{"-", " space ", "*star", `back\slash`, "new\nline/in", "return\r", "not utf-8 \xff", "a/b/c/d"}
	writeFiles(t, strings.Repeat("x", 1<<20+1), names...)
	writeFiles(t, "", "empty")
	require.NoError(t, os.Symlink(".", "loop"))
	require.NoError(t, syscall.Mkfifo("pipe", 0o600))

	var out strings.Builder
	require.NoError(t, run(t.Context(), &out, []string{".", "-"}))
	assert.Equal(t, len(names)+2, strings.Count(out.String(), "\n"))

	check := exec.Command("sha256sum", "-c", "--strict")
	check.Stdin = strings.NewReader(out.String())
	report, err := check.CombinedOutput()
	assert.NoError(t, err, "%s", report)
}

func TestUnreadableFileLosesNothingElse(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFiles(t, "abc", "d/b", "d/a")
	var out strings.Builder
	err := run(t.Context(), &out, []string{"missing", "/proc/self/mem", "d/"}) // not even root can read all of mem
	assert.ErrorContains(t, err, "missing")
	assert.ErrorContains(t, err, "/proc/self/mem")
	assert.Equal(t, sumOfABC+"  d/a\n"+sumOfABC+"  d/b\n", out.String())
}

func TestInterruptedRunPrintsNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	var out strings.Builder
	assert.ErrorIs(t, run(ctx, &out, []string{"."}), context.Canceled)
	assert.Empty(t, out.String())
}
