package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func build(t *testing.T) string {
	binary := filepath.Join(t.TempDir(), "jetstream.exe")
	output, err := exec.Command("go", "build", "-o", binary, ".").CombinedOutput()
	require.NoError(t, err, "%s", output)
	return binary
}

func serveJobs(ctx context.Context, t *testing.T, jobs uint) (string, jobQueue) {
	url, stop, err := startServer(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(stop)
	conn, err := nats.Connect(url)
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	require.NoError(t, err)
	queue, err := openQueue(ctx, js, 1)
	require.NoError(t, err)
	require.NoError(t, publish(ctx, js, jobs))
	return url, queue
}

func TestEveryJobIsDoneThoughAConsumerIsKilled(t *testing.T) {
	const jobs = 300
	binary, ctx := build(t), bounded(t)
	url, queue := serveJobs(ctx, t, jobs)

	var (
		mu         sync.Mutex
		deliveries = map[string]int{} // by job: the latest that was done
		readers    sync.WaitGroup
	)
	running, stop := context.WithCancel(ctx)
	defer stop()
	start := func(killAfter int) {
		cmd := exec.CommandContext(running, binary, "-consume", "-server", url)
		stdout, err := cmd.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		readers.Go(func() {
			for n, lines := 1, bufio.NewScanner(stdout); lines.Scan(); n++ {
				var job string
				var pid, delivery int
				_, err := fmt.Sscanf(lines.Text(), "job %q done by process %d on delivery %d", &job, &pid, &delivery)
				assert.NoError(t, err)
				mu.Lock()
				deliveries[job] = max(deliveries[job], delivery)
				mu.Unlock()
				if n == killAfter {
					assert.NoError(t, cmd.Process.Kill())
				}
			}
			assert.Error(t, cmd.Wait(), "every consumer is killed in the end")
		})
	}
	start(10)
	start(0)
	require.NoError(t, queue.awaitEmpty(ctx))
	stop()
	readers.Wait()

	redelivered := 0
	for id := range jobs {
		delivery := deliveries[strconv.Itoa(id)]
		assert.Positive(t, delivery, "job %d", id)
		if delivery > 1 {
			redelivered++
		}
	}
	assert.Positive(t, redelivered, "the killed consumer should have held some jobs")
}

func TestOnlySuccessIsAcknowledged(t *testing.T) {
	ctx := bounded(t)
	_, queue := serveJobs(ctx, t, 2)
	running, stop := context.WithCancel(ctx)
	defer stop()
	var attempts, successes atomic.Int32
	consumed := make(chan error)
	go func() {
		consumed <- consume(running, queue, 1, func(context.Context, jetstream.Msg) error {
			switch attempts.Add(1) {
			case 1:
				return errors.New("a planned failure")
			case 2:
				panic("a planned panic")
			}
			successes.Add(1)
			return nil
		})
	}()
	assert.NoError(t, queue.awaitEmpty(ctx))
	stop()
	assert.NoError(t, <-consumed)
	assert.GreaterOrEqual(t, successes.Load(), int32(2))
}

func TestAStalledPoolStopsPulling(t *testing.T) {
	const jobs, workers = 100, 2
	ctx := bounded(t)
	_, queue := serveJobs(ctx, t, jobs)
	running, stop := context.WithCancel(ctx)
	defer stop()
	proceed, consumed := make(chan struct{}), make(chan error)
	go func() {
		consumed <- consume(running, queue, workers, func(context.Context, jetstream.Msg) error {
			<-proceed
			return nil
		})
	}()
	for done := range jobs {
		info, err := queue.Info(ctx)
		require.NoError(t, err)
		assert.LessOrEqual(t, int(info.Delivered.Consumer)-done, 3*workers+1)
		proceed <- struct{}{}
	}
	close(proceed)
	stop()
	assert.NoError(t, <-consumed)
}

func TestItRunsWithNoFlags(t *testing.T) {
	binary := build(t)
	output, err := exec.CommandContext(bounded(t), binary).CombinedOutput()
	require.NoError(t, err, "%s", output)
	assert.GreaterOrEqual(t, strings.Count(string(output), "done by process"), 200)
	assert.Contains(t, string(output), "all 200 jobs acknowledged")
}

func TestItGivesUpWhenEveryConsumerHasDied(t *testing.T) {
	binary := build(t)
	output, err := exec.CommandContext(bounded(t), binary, "-workers", "-1").CombinedOutput()
	assert.Error(t, err)
	assert.Contains(t, string(output), "Config.Workers is -1")
	assert.Contains(t, string(output), "stopped with jobs left")
}
