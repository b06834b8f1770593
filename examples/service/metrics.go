package main

import (
	"context"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/magpie/magpie"
)

type metrics struct{ queued, ran prometheus.Histogram }

func newMetrics() metrics {
	histogram := func(name, help string) prometheus.Histogram {
		return prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(1e-5, 4, 11),
		})
	}
	return metrics{
		queued: histogram("magpie_queue_wait_seconds", "Time from submitting a task to starting it."),
		ran:    histogram("magpie_run_seconds", "Time in a task's function."),
	}
}

// observe is the pool's OnFinish.
func (m metrics) observe(_ context.Context, task magpie.TaskInfo) {
	m.queued.Observe(task.Queued.Seconds())
	m.ran.Observe(task.Ran.Seconds())
}

func (m metrics) handler(pool *magpie.Pool) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(m.queued, m.ran, prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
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
		counter("magpie_dropped_total", "Tasks evicted, or discarded at shutdown.", s.Dropped)
		counter("magpie_stolen_total", "Tasks taken from another worker's deque.", s.Stolen)
	}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}
