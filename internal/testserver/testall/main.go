// Command testall is the part of scripts/test-all that runs after the servers are installed. It
// starts the shared Cassandra, runs go test, and fails if any test was skipped.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/lethe/lethe/internal/testserver"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "test-all:", err)
		os.Exit(1)
	}
}

func run(args []string) (err error) {
	// SIGPIPE is caught so that piping the output to head still cleans up.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()

	if slices.Equal(args, []string{"--serve"}) {
		return serve(ctx)
	}
	env := os.Environ()
	if os.Getenv(testserver.EnvCQL) == "" {
		cassandra, startErr := testserver.StartCassandra(testserver.CassandraConfig{})
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, cassandra.Close()) }()
		env = append(env, cassandra.Env()...)
	}
	return goTest(ctx, args, env)
}

// serve keeps a Cassandra up between test runs, and prints the variables that lead tests to it.
func serve(ctx context.Context) error {
	const standardCQLPort = 9042
	cassandra, err := testserver.StartCassandra(testserver.CassandraConfig{Port: standardCQLPort})
	if err != nil {
		return err
	}
	fmt.Printf("export %s=%q\n", testserver.EnvServers, os.Getenv(testserver.EnvServers))
	for _, pair := range cassandra.Env() {
		fmt.Println("export", pair)
	}
	<-ctx.Done()
	return cassandra.Close()
}
