package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/magpie/magpie"
)

var shards = []string{"books", "films", "music", "news"}

type service struct {
	pool    *magpie.Pool
	timeout time.Duration
	lastJob atomic.Int64
}

func routes(pool *magpie.Pool, m metrics, timeout time.Duration) http.Handler {
	s, mux := &service{pool: pool, timeout: timeout}, http.NewServeMux()
	mux.Handle("GET /search", m.counting(s.search))
	mux.Handle("POST /jobs", m.counting(s.queueJob))
	mux.Handle("GET /metrics", m.handler(pool))
	return mux
}

func (s *service) search(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), s.timeout)
	defer cancel()
	query := r.URL.Query().Get("q")
	hits, err := magpie.Run(timed(ctx, true), s.pool, func(ctx context.Context) ([]string, error) {
		return magpie.Map(timed(ctx, false), s.pool, shards, func(ctx context.Context, shard string) (string, error) {
			return askShard(ctx, shard, query)
		})
	})
	respond(w, http.StatusOK, hits, err)
}

// askShard stands for a call to another service.
func askShard(ctx context.Context, shard, query string) (string, error) {
	if query == "panic" && shard == "news" {
		panic("the news is too much")
	}
	return fmt.Sprintf("%s about %s", shard, query), magpie.Sleep(ctx, 10*time.Millisecond)
}

func (s *service) queueJob(w http.ResponseWriter, r *http.Request) {
	take, err := time.ParseDuration(cmp.Or(r.URL.Query().Get("take"), "50ms"))
	if err != nil || take < 0 {
		http.Error(w, "take must be a duration such as 50ms", http.StatusBadRequest)
		return
	}
	id := s.lastJob.Add(1)
	err = s.pool.Go(timed(r.Context(), true), func(ctx context.Context) error {
		if err := magpie.Sleep(ctx, take); err != nil {
			return fmt.Errorf("job %d: %w", id, err) // the pool logs it
		}
		slog.InfoContext(ctx, "job done", "job", id)
		return nil
	}, magpie.Low)
	respond(w, http.StatusAccepted, id, err)
}

// statusClientLeft is the code that nginx made up for a request whose client has gone.
const statusClientLeft = 499

// respond tests for the pool's errors first, because they can match the context's too.
func respond(w http.ResponseWriter, status int, value any, err error) {
	switch {
	case err == nil:
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(value) // fails only if the client has gone
		return
	case errors.Is(err, magpie.ErrQueueFull), errors.Is(err, magpie.ErrDropped), errors.Is(err, magpie.ErrShutdown):
		w.Header().Set("Retry-After", "1")
		status = http.StatusServiceUnavailable
	case errors.Is(err, context.DeadlineExceeded):
		status = http.StatusGatewayTimeout
	case errors.Is(err, context.Canceled):
		status = statusClientLeft
	default: // the pool has already logged a panic, with its stack
		status = http.StatusInternalServerError
	}
	http.Error(w, http.StatusText(status), status)
}
