package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/magpie/magpie"
)

// consume calls work for each message until ctx ends, and then finishes those
// that the pool has accepted. Any other is redelivered after ackWait.
func consume(ctx context.Context, from jetstream.Consumer, workers int, work func(context.Context, jetstream.Msg) error) (err error) {
	// The pool's bound is the back-pressure: while the queue is full Go blocks,
	// this process pulls no more, and the server offers the jobs to the others.
	pool, err := magpie.New(magpie.Config{Workers: workers, QueueSize: workers})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, pool.Shutdown(context.WithoutCancel(ctx))) }()

	messages, err := from.Messages(jetstream.PullMaxMessages(pool.Stats().Workers))
	if err != nil {
		return err
	}
	defer messages.Stop()
	for {
		msg, err := messages.Next(jetstream.NextContext(ctx))
		if err == nil {
			err = pool.Go(ctx, func(ctx context.Context) error {
				if err := work(ctx, msg); err != nil {
					return err // the pool logs it, as it would a panic
				}
				return msg.DoubleAck(ctx)
			})
		}
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// doJob stands for real work, which must be safe to do twice.
func doJob(ctx context.Context, msg jetstream.Msg) error {
	meta, err := msg.Metadata()
	if err != nil {
		return err
	}
	if err := magpie.Sleep(ctx, 20*time.Millisecond); err != nil {
		return err
	}
	_, err = fmt.Printf("job %q done by process %d on delivery %d\n", msg.Data(), os.Getpid(), meta.NumDelivered)
	return err
}
