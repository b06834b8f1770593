package main

import (
	"context"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/magpie/magpie"
)

type metrics struct {
	queued, ran prometheus.Histogram
	responses   *prometheus.CounterVec
}

func newMetrics() metrics {
	histogram := func(name, help string) prometheus.Histogram {
		return prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(1e-5, 4, 11),
		})
	}
	return metrics{
		queued:    histogram("magpie_queue_wait_seconds", "Time from submitting a search or a job to starting it."),
		ran:       histogram("magpie_run_seconds", "Time that a search or a job ran for."),
		responses: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "http_responses_total", Help: "Responses, by status."}, []string{"code"}),
	}
}

type timedKey struct{}

// timed says whether tasks submitted with the result belong in the histograms. A loop
// is made of tasks too, some of which find nothing to do and would drag the figures down.
func timed(ctx context.Context, wanted bool) context.Context {
	return context.WithValue(ctx, timedKey{}, wanted)
}

// observe is the pool's OnFinish.
func (m metrics) observe(ctx context.Context, task magpie.TaskInfo) {
	if ctx.Value(timedKey{}) != true {
		return
	}
	m.queued.Observe(task.Queued.Seconds())
	if task.Ran > 0 { // it started
		m.ran.Observe(task.Ran.Seconds())
	}
}

func (m metrics) counting(h http.HandlerFunc) http.Handler {
	return promhttp.InstrumentHandlerCounter(m.responses, h)
}

func (m metrics) handler(pool *magpie.Pool) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(m.queued, m.ran, m.responses, prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		gauge := func(name, help string, n int) {
			out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), prometheus.GaugeValue, float64(n))
		}
		counter := func(name, help string, n uint64) {
			out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), prometheus.CounterValue, float64(n))
		}
		s := pool.Stats()
		gauge("magpie_workers", "Workers.", s.Workers)
		gauge("magpie_idle_workers", "Workers without a task.", s.Idle)
		gauge("magpie_queued_tasks", "Accepted tasks that have not started.", s.Queued)
		gauge("magpie_blocked_submitters", "Submitters waiting for room.", s.Blocked)
		counter("magpie_accepted_total", "Tasks accepted.", s.Accepted)
		counter("magpie_rejected_total", "Tasks refused.", s.Rejected)
		counter("magpie_succeeded_total", "Tasks that returned nil.", s.Succeeded)
		counter("magpie_failed_total", "Tasks that returned an error or panicked.", s.Failed)
		counter("magpie_panicked_total", "Tasks that panicked.", s.Panicked)
		counter("magpie_canceled_total", "Tasks whose context ended before they started.", s.Canceled)
		counter("magpie_dropped_total", "Tasks shed, or discarded at shutdown.", s.Dropped)
		counter("magpie_shed_total", "Tasks shed because they were too late for their deadline.", s.Shed)
		counter("magpie_stolen_total", "Tasks taken from another worker's deque.", s.Stolen)
	}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}
