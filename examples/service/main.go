// Service is an HTTP server that does all its work on one pool.
//
//	GET  /search?q=word   asks every shard at once; the word "panic" crashes one
//	POST /jobs?take=50ms  queues a background job that outlives its request
//	GET  /metrics         the pool's figures, for Prometheus
//
// The queue is not tuned. Under overload the pool sheds the searches that would miss
// their deadline, which get a 503, and the rest succeed.
//
// On SIGTERM or Ctrl-C it drains for as long as -grace allows, then interrupts
// what is running and logs how many queued tasks it dropped.
package main

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/magpie/magpie"
)

var (
	addr    = flag.String("addr", "127.0.0.1:8080", "`address` to listen on")
	workers = flag.Int("workers", 64, "tasks that run at once")
	timeout = flag.Duration("timeout", time.Second, "deadline of a search")
	grace   = flag.Duration("grace", 10*time.Second, "how long to drain before interrupting")
)

func main() {
	flag.Parse()
	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, nil)))
	if err := run(); err != nil {
		slog.Error("failed", "error", err)
		os.Exit(1)
	}
}

func run() error {
	signaled, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()

	listener, err := net.Listen("tcp", *addr)
	if err != nil {
		return err
	}
	metrics := newMetrics()
	pool, err := magpie.New(magpie.Config{
		Workers:  *workers,
		WhenFull: magpie.Reject,
		OnFinish: metrics.observe,
	})
	if err != nil {
		return err
	}
	server := &http.Server{Handler: routes(pool, metrics, *timeout), ReadHeaderTimeout: 5 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	slog.Info("listening", "addr", listener.Addr().String())
	select {
	case err = <-failed:
	case <-signaled.Done():
	}
	stop() // a second signal kills the process
	return errors.Join(err, drain(server, pool))
}

// drain stops the server first, so that the requests it has read find the pool open.
func drain(server *http.Server, pool *magpie.Pool) error {
	patient, cancel := context.WithTimeout(context.Background(), *grace)
	defer cancel()
	if errors.Join(server.Shutdown(patient), pool.Shutdown(patient)) == nil {
		slog.Info("drained")
		return nil
	}
	brief, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	dropped, err := pool.ShutdownNow(brief)
	slog.Warn("out of time", "dropped", dropped)
	return errors.Join(err, server.Shutdown(brief)) // interrupted requests still get an answer
}
