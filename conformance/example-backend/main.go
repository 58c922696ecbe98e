// This file reads the flags, listens, and stops every execution when the backend is told to end.
// Rules: 3.15, and that a Unix socket has mode 0600.

package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"net"
	"os"
	"os/signal"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

func main() {
	socket := flag.String("listen", "", "the `path` of the Unix socket to make (required)")
	tokenFile := flag.String("token-file", "", "a `file` with the bearer token that every call must have")
	least := flag.Bool("least-limits", false, "declare the least limits that core/1 allows")
	flag.Parse()
	if *socket == "" || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if !*least {
		raiseLimits()
	}
	if err := run(*socket, *tokenFile); err != nil {
		log.Fatal(err)
	}
}

func run(socket, tokenFile string) error {
	token, err := readToken(tokenFile)
	if err != nil {
		return err
	}
	if workspace, err = os.Getwd(); err != nil {
		return err
	}
	if err := errors.Join(shedInheritance(), startReaper()); err != nil {
		return err
	}
	ending, cancel := signal.NotifyContext(context.Background(), unix.SIGTERM, unix.SIGINT)
	defer cancel()

	// A strict umask makes the socket private from the moment it exists. Programs get the original umask.
	umask := unix.Umask(0o177)
	listener, err := net.Listen("unix", socket)
	unix.Umask(umask)
	if err != nil {
		return err
	}
	fmt.Printf("listening on unix:%s\n", socket)
	defer stopEverything()
	return serve(ending, listener, token)
}

func readToken(file string) (string, error) {
	if file == "" {
		return "", nil
	}
	text, err := os.ReadFile(file)
	token := strings.TrimSpace(strings.TrimPrefix(string(text), "\uFEFF"))
	if err == nil && token == "" {
		err = fmt.Errorf("the token file %s is empty", file)
	}
	return token, err
}

func stopEverything() {
	mu.Lock()
	defer mu.Unlock()
	shuttingDown = true
	all := slices.Collect(maps.Values(executions))
	for _, e := range all {
		e.stop(pb.StopCause_STOP_CAUSE_SHUTDOWN, e.grace)
	}
	for _, e := range all {
		e.await(context.Background(), e.settled)
	}
}
