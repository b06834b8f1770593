package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/magpie/magpie"
)

// serve returns a function that makes a request of a new service, on virtual time.
func serve(t *testing.T) func(ctx context.Context, path string) *httptest.ResponseRecorder {
	m := newMetrics()
	pool, err := magpie.New(magpie.Config{Workers: 8, WhenFull: magpie.Reject, OnFinish: m.observe})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, pool.Shutdown(context.Background())) })
	handler := routes(pool, m, 200*time.Millisecond)
	return func(ctx context.Context, path string) *httptest.ResponseRecorder {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, path, nil))
		return w
	}
}

func TestOverloadedServiceAnswersWhatItCanAndShedsTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const capacity = 1000 // searches in five seconds: 8 workers, and 4 shards of 10 ms each
		get, statuses := serve(t), map[int]int{}
		var mu sync.Mutex
		var wg sync.WaitGroup
		for range 3 * capacity {
			time.Sleep(5 * time.Second / (3 * capacity))
			wg.Go(func() {
				status := get(t.Context(), "/search").Code
				mu.Lock()
				defer mu.Unlock()
				statuses[status]++
			})
		}
		wg.Wait()
		assert.Greater(t, statuses[http.StatusOK], capacity*9/10, statuses)
		assert.Greater(t, statuses[http.StatusServiceUnavailable], capacity*18/10, statuses)
	})
}

func TestClientThatLeavesIsNotAServerError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		get := serve(t)
		ctx, leave := context.WithCancel(t.Context())
		time.AfterFunc(time.Millisecond, leave)
		get(ctx, "/search")
		metrics := get(t.Context(), "/metrics").Body.String()
		assert.Contains(t, metrics, `http_responses_total{code="499"} 1`)
		assert.NotContains(t, metrics, `code="500"`)
	})
}
