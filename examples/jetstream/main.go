// Jetstream shares one queue of jobs among several processes, each with a pool.
// A job is acknowledged only after it succeeds, so it is done at least once
// whatever becomes of a process.
//
// With no flags it starts a NATS server on loopback, publishes some jobs, and
// runs consumer processes until they are done. To use a real cluster:
//
//	jetstream -server nats://host:4222 -replicas 3 -consume       # on each machine
//	jetstream -server nats://host:4222 -replicas 3 -consumers 0   # publish, and wait
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

var (
	serverURL   = flag.String("server", "", "`URL` of a NATS cluster (default: start a server on loopback)")
	replicas    = flag.Int("replicas", 1, "copies of the stream in the cluster")
	onlyConsume = flag.Bool("consume", false, "be one consumer, until interrupted")
	workers     = flag.Int("workers", 4, "jobs that a consumer runs at once")
	jobs        = flag.Uint("jobs", 200, "jobs to publish")
	consumers   = flag.Uint("consumers", 3, "consumer processes to start")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()

	url := *serverURL
	if url == "" {
		if *onlyConsume || *consumers == 0 {
			return errors.New("-consume and -consumers 0 need -server")
		}
		dir, err := os.MkdirTemp("", "magpie-jetstream")
		if err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(dir) }()
		var stopServer func()
		if url, stopServer, err = startServer(dir); err != nil {
			return err
		}
		defer stopServer()
	}

	conn, err := nats.Connect(url)
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	queue, err := openQueue(ctx, js, *replicas)
	if err != nil {
		return err
	}
	if *onlyConsume {
		return consume(ctx, queue, *workers, doJob)
	}
	if err := publish(ctx, js, *jobs); err != nil {
		return err
	}
	return supervise(ctx, url, queue)
}

// supervise runs consumer processes until the queue is empty, or all have died.
func supervise(ctx context.Context, url string, queue jobQueue) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	running, stop := context.WithCancel(ctx)
	defer stop()
	var children sync.WaitGroup
	for range *consumers {
		cmd := exec.CommandContext(running, self, "-consume", "-server", url,
			"-replicas", fmt.Sprint(*replicas), "-workers", fmt.Sprint(*workers))
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		children.Go(func() {
			if err := cmd.Run(); err != nil && running.Err() == nil {
				log.Print("a consumer died: ", err)
			}
		})
	}
	if *consumers > 0 {
		go func() { children.Wait(); stop() }()
	}

	err = queue.awaitEmpty(running)
	stop()
	children.Wait()
	if err != nil {
		return fmt.Errorf("stopped with jobs left: %w", err)
	}
	fmt.Printf("all %d jobs acknowledged\n", *jobs)
	return nil
}
