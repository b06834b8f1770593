//go:build unix

package main

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A process is the real binary, listening on loopback.
type process struct {
	t    *testing.T
	cmd  *exec.Cmd
	url  string
	logs chan map[string][]record // by message, once the process has exited
}

type record struct {
	Msg, Addr, Error, Stack string
	Job, Dropped            int
}

func startProcess(t *testing.T, args ...string) *process {
	binary := filepath.Join(t.TempDir(), "service")
	output, err := exec.Command("go", "build", "-o", binary, ".").CombinedOutput()
	require.NoError(t, err, "%s", output)

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, binary, append(args, "-addr", "127.0.0.1:0")...)
	stderr, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())

	decoder := json.NewDecoder(stderr)
	var first record
	require.NoError(t, decoder.Decode(&first))
	require.Equal(t, "listening", first.Msg)
	p := &process{t, cmd, "http://" + first.Addr, make(chan map[string][]record, 1)}
	go func() {
		logs := map[string][]record{}
		for r := (record{}); decoder.Decode(&r) == nil; r = (record{}) {
			logs[r.Msg] = append(logs[r.Msg], r)
		}
		p.logs <- logs
	}()
	return p
}

// call returns a status of zero if the server has gone.
func (p *process) call(method, path string) (status int, body string) {
	request, err := http.NewRequestWithContext(p.t.Context(), method, p.url+path, nil)
	assert.NoError(p.t, err)
	request.Close = true // a spare connection that is never used would hold up the drain
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, ""
	}
	defer func() { _ = response.Body.Close() }()
	data, err := io.ReadAll(response.Body)
	assert.NoError(p.t, err)
	return response.StatusCode, string(data)
}

func (p *process) status(method, path string) int {
	status, _ := p.call(method, path)
	return status
}

func (p *process) awaitMetric(line string) {
	for {
		status, metrics := p.call("GET", "/metrics")
		require.Equal(p.t, http.StatusOK, status)
		if strings.Contains(metrics, "\n"+line+"\n") {
			return
		}
	}
}

func (p *process) terminate() map[string][]record {
	require.NoError(p.t, p.cmd.Process.Signal(syscall.SIGTERM))
	logs := <-p.logs
	require.NoError(p.t, p.cmd.Wait(), "%+v", logs["failed"])
	return logs
}

func TestEveryAcceptedJobRunsThoughTheSignalComesMidLoad(t *testing.T) {
	p := startProcess(t, "-workers", "4", "-timeout", "30s", "-grace", "30s")
	var (
		mu       sync.Mutex
		accepted []int
		clients  sync.WaitGroup
	)
	overloaded := make(chan struct{})
	sawOverload := sync.OnceFunc(func() { close(overloaded) })
	for i := range 12 {
		method, path := "POST", "/jobs?take=10ms"
		if i < 2 {
			method, path = "GET", "/search?q=x"
		}
		clients.Go(func() {
			for status, body := p.call(method, path); status != 0; status, body = p.call(method, path) {
				mu.Lock()
				switch status {
				case http.StatusAccepted:
					id, err := strconv.Atoi(strings.TrimSpace(body))
					assert.NoError(t, err)
					accepted = append(accepted, id)
				case http.StatusServiceUnavailable:
					if len(accepted) >= 200 {
						sawOverload()
					}
				default:
					assert.Equal(t, http.StatusOK, status)
				}
				mu.Unlock()
			}
		})
	}
	select {
	case <-overloaded:
	case logs := <-p.logs:
		t.Fatalf("the service stopped before it was overloaded: %+v", logs)
	}
	logs := p.terminate()
	clients.Wait()

	var ran []int
	for _, r := range logs["job done"] {
		ran = append(ran, r.Job)
	}
	assert.ElementsMatch(t, accepted, ran)
	assert.Len(t, logs["drained"], 1)
}

func TestAPanicFailsOnlyItsRequest(t *testing.T) {
	p := startProcess(t, "-timeout", "30s")
	assert.Equal(t, http.StatusInternalServerError, p.status("GET", "/search?q=panic"))
	status, body := p.call("GET", "/search?q=<b>")
	assert.Equal(t, http.StatusOK, status)
	assert.JSONEq(t, `["books about <b>", "films about <b>", "music about <b>", "news about <b>"]`, body)
	assert.Equal(t, http.StatusBadRequest, p.status("POST", "/jobs?take=soon"))

	_, metrics := p.call("GET", "/metrics")
	assert.Contains(t, metrics, "magpie_panicked_total 1\n")
	assert.Contains(t, metrics, "magpie_workers 64\n")
	assert.Contains(t, metrics, "magpie_queue_wait_seconds_count 2\n", "one for each search")
	assert.Contains(t, metrics, "magpie_run_seconds_count 2\n")

	failures := p.terminate()["magpie: task failed"]
	require.Len(t, failures, 1)
	assert.Contains(t, failures[0].Stack, "askShard")
}

func TestAStalledServiceShedsLoadAndReportsWhatItDrops(t *testing.T) {
	p := startProcess(t, "-workers", "1", "-timeout", "20ms", "-grace", "20ms")
	assert.Equal(t, http.StatusAccepted, p.status("POST", "/jobs?take=1h"))
	p.awaitMetric("magpie_queued_tasks 0")
	for range 1024 {
		require.Equal(t, http.StatusAccepted, p.status("POST", "/jobs"))
	}
	assert.Equal(t, http.StatusServiceUnavailable, p.status("POST", "/jobs"))
	assert.Equal(t, http.StatusGatewayTimeout, p.status("GET", "/search"))

	logs := p.terminate()
	assert.Equal(t, []record{{Msg: "out of time", Dropped: 1024}}, logs["out of time"])
	require.Len(t, logs["magpie: task failed"], 1)
	assert.Equal(t, "job 1: context canceled: magpie: pool is shut down", logs["magpie: task failed"][0].Error)
	assert.Empty(t, logs["job done"])
}
