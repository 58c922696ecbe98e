package main

// The methods whose shape in Go is not the one in TypeScript.

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"reflect"
	"regexp"
	"strings"
	"time"

	"guestwire.example/guestwire"
)

// idiomatically calls a method whose Go form differs from TypeScript's. For any other, it returns errUnsupported.
func (c namedCall) idiomatically(subject any, method string) (any, error) {
	switch subject := subject.(type) {
	case *guestwire.VM:
		return c.onVM(method)
	case guestwire.Files:
		return c.onFiles(subject, method)
	case *guestwire.Process:
		return c.onProcess(subject, method)
	case *guestwire.Session:
		switch method {
		case "run":
			return c.capture(subject.Line(c.ctx, c.text(0)))
		case "spawn":
			cmd := subject.Line(c.ctx, c.text(0))
			cmd.Background = true
			return c.spawn(cmd)
		}
	case *guestwire.Reverse:
		if tcp, ok := subject.Addr().(*net.TCPAddr); ok && method == "guestPort" {
			return tcp.Port, nil
		} else if method == "guestPort" {
			return subject.Addr().String(), nil
		}
	}
	return nil, errUnsupported
}

func (c namedCall) onVM(method string) (any, error) {
	switch method {
	case "exec":
		return c.capture(c.command())
	case "spawn":
		return c.spawn(c.command())
	case "execShell":
		return c.capture(c.shell())
	case "spawnShell":
		return c.spawn(c.shell())
	case "session":
		return c.byReflection(vm, "OpenSession")
	case "reverse":
		options := guestwire.ReverseOptions{User: take[string](c.options, "user")}
		options.HostNetwork, options.HostAddress = endpoint(take[string](c.options, "host"), c.options["hostPort"])
		network, address := endpoint("", c.options["guestPort"])
		return vm.Reverse(c.ctx, network, address, options)
	}
	return nil, errUnsupported
}

func (c namedCall) onFiles(files guestwire.Files, method string) (any, error) {
	follows := func() bool { return *cmp.Or(take[*bool](c.options, "follow"), new(true)) }
	switch {
	case method == "stat" && !follows():
		return files.Lstat(c.ctx, c.text(0))
	case method == "exists" && !follows():
		return files.Lexists(c.ctx, c.text(0))
	case method == "read":
		return c.byReflection(files, "ReadFile")
	case method == "write":
		var options guestwire.WriteOptions
		assign(reflect.ValueOf(&options).Elem(), c.options)
		return files.Write(c.ctx, c.text(0), strings.NewReader(c.text(1)), options)
	}
	return nil, errUnsupported
}

func (c namedCall) onProcess(process *guestwire.Process, method string) (any, error) {
	if method != "waitForPort" && method != "waitForOutput" {
		return nil, errUnsupported
	}
	ctx := c.ctx
	if timeout := take[time.Duration](c.options, "timeoutMs"); timeout != 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	if method == "waitForPort" {
		network, address := endpoint(take[string](c.options, "host"), c.args[0])
		return nil, process.WaitForPort(ctx, network, address)
	}
	cursor := take[int64](c.options, "cursor")
	if fields, ok := c.args[0].(object); ok {
		return process.WaitForMatchFrom(ctx, cursor, regexp.MustCompile(take[string](fields, "pattern")))
	}
	return process.WaitForOutputFrom(ctx, cursor, c.text(0))
}

// endpoint converts a port number or a socket path to Go's network and address.
func endpoint(host string, port any) (network, address string) {
	if path, ok := port.(string); ok {
		return "unix", path
	}
	return "tcp", net.JoinHostPort(host, fmt.Sprint(port))
}

func (c namedCall) text(index int) string { return textOf(c.args[index]) }

func (c namedCall) command() *guestwire.Cmd {
	var args []string
	if len(c.args) > 1 {
		assign(reflect.ValueOf(&args).Elem(), c.args[1])
	}
	return vm.Command(c.ctx, c.text(0), args...)
}

func (c namedCall) shell() *guestwire.Cmd {
	cmd := vm.Shell(c.ctx, c.text(0))
	if login := take[*bool](c.options, "login"); login != nil && !*login {
		cmd.Args[1] = "-c"
	}
	return cmd
}

func (c namedCall) capture(cmd *guestwire.Cmd) (any, error) {
	if _, given := c.options["stdin"]; given {
		cmd.Stdin = strings.NewReader(take[string](c.options, "stdin"))
	}
	assign(reflect.ValueOf(cmd).Elem(), c.options)
	return cmd.Capture()
}

func (c namedCall) spawn(cmd *guestwire.Cmd) (any, error) {
	assign(reflect.ValueOf(cmd).Elem(), c.options)
	return cmd.Spawn()
}
