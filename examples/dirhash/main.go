// Dirhash prints the SHA-256 of every regular file under the given paths (by
// default, the current directory), sorted, in the form that sha256sum -c reads.
//
// It does not follow symbolic links below those paths. A file that cannot be
// read is reported, the rest are still printed, and the exit status is 1.
package main

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"

	"github.com/magpie/magpie"
)

func main() {
	paths := os.Args[1:]
	if len(paths) == 0 {
		paths = []string{"."}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout, paths)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, paths []string) (err error) {
	pool, err := magpie.New(magpie.Config{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, pool.Shutdown(context.WithoutCancel(ctx))) }()

	w := &walker{group: magpie.NewGroup(ctx, pool, magpie.GroupConfig{KeepGoing: true}), sums: map[string][]byte{}}
	for _, path := range paths {
		_ = w.group.Go(ctx, func(ctx context.Context) error { // Wait returns a refusal
			info, err := os.Stat(path)
			if err != nil {
				return err
			}
			return w.visit(ctx, path, info.Mode())
		})
	}
	failures := w.group.Wait(ctx)
	if ctx.Err() != nil {
		return context.Cause(ctx) // a partial list would pass for a whole one
	}
	return errors.Join(failures, w.print(out))
}

type walker struct {
	group *magpie.Group

	mu   sync.Mutex
	sums map[string][]byte
}

// visit hashes a file, or adds a member to the group for each entry of a directory.
func (w *walker) visit(ctx context.Context, path string, mode fs.FileMode) error {
	if mode.IsRegular() {
		return w.hash(ctx, path)
	}
	if !mode.IsDir() {
		return nil
	}
	entries, err := os.ReadDir(path) // with an error, the entries read before it
	// Not filepath.Join, which would turn link/.. into another directory.
	dir := strings.TrimSuffix(path, string(os.PathSeparator)) + string(os.PathSeparator)
	for _, entry := range entries {
		_ = w.group.Go(ctx, func(ctx context.Context) error { return w.visit(ctx, dir+entry.Name(), entry.Type()) })
	}
	return err
}

func (w *walker) hash(ctx context.Context, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // it was only read

	digest := sha256.New()
	for err == nil {
		if err = magpie.Checkpoint(ctx); err == nil {
			_, err = io.CopyN(digest, file, 1<<20)
		}
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sums[path] = digest.Sum(nil)
	return nil
}

var escaper = strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`)

func (w *walker) print(out io.Writer) error {
	buffered := bufio.NewWriter(out)
	for _, path := range slices.Sorted(maps.Keys(w.sums)) {
		name, mark := escaper.Replace(path), ""
		if name != path {
			mark = `\` // tells sha256sum that the name is escaped
		}
		if path == "-" {
			name = "./-" // or sha256sum would read its standard input
		}
		_, _ = fmt.Fprintf(buffered, "%s%x  %s\n", mark, w.sums[path], name) // Flush returns the error
	}
	return buffered.Flush()
}
