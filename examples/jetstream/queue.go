package main

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/magpie/magpie"
)

const (
	streamName = "MAGPIE_EXAMPLE"
	subject    = "magpie.example.jobs"

	// ackWait must cover a job's run and its wait in a consumer, which holds
	// about three jobs for each worker: running, queued and pulled.
	ackWait = 3 * time.Second
)

// startServer starts a NATS server on a free loopback port, with its data in dir.
func startServer(dir string) (url string, stop func(), err error) {
	s, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: dir, NoSigs: true,
	})
	if err != nil {
		return "", nil, err
	}
	s.Start()
	stop = func() { s.Shutdown(); s.WaitForShutdown() }
	if !s.ReadyForConnections(30 * time.Second) {
		stop()
		return "", nil, errors.New("the embedded server did not start")
	}
	return s.ClientURL(), stop, nil
}

// A jobQueue is the durable consumer that all processes share, and its stream.
type jobQueue struct {
	jetstream.Consumer
	stream jetstream.Stream
}

// openQueue makes the stream and the consumer, unless they exist.
func openQueue(ctx context.Context, js jetstream.JetStream, replicas int) (q jobQueue, err error) {
	q.stream, err = js.CreateStream(ctx, jetstream.StreamConfig{
		Name: streamName, Subjects: []string{subject}, Retention: jetstream.WorkQueuePolicy, Replicas: replicas,
	})
	if err != nil {
		return q, err
	}
	q.Consumer, err = q.stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
		Durable: "workers", AckPolicy: jetstream.AckExplicitPolicy, AckWait: ackWait,
	})
	return q, err
}

func publish(ctx context.Context, js jetstream.JetStream, jobs uint) error {
	for id := range jobs {
		if _, err := js.Publish(ctx, subject, []byte(strconv.Itoa(int(id)))); err != nil {
			return err
		}
	}
	return nil
}

// awaitEmpty returns once every job has been acknowledged, and so has left the
// stream. The consumer's NumPending would not do: under load it can read too low.
func (q jobQueue) awaitEmpty(ctx context.Context) error {
	for {
		info, err := q.stream.Info(ctx)
		if err != nil || info.State.Msgs == 0 {
			return err
		}
		if err := magpie.Sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
}
