package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"time"

	"guestwire.example/guestwire"
)

var (
	vm      *guestwire.VM
	handles sync.Map
	scopes  = map[string]guestwire.Scope{"process-group": guestwire.ScopeProcessGroup, "tree": guestwire.ScopeTree}
)

var operations = map[string]func(context.Context, request) (object, error){
	"connect": func(ctx context.Context, r request) (_ object, err error) {
		config := guestwire.Config{Token: r.Token, Wait: duration(r.WaitMs), Reconnect: duration(r.ReconnectMs), Silence: duration(r.SilenceMs)}
		if vm, err = config.Connect(ctx, r.Target); err != nil {
			return nil, err
		}
		return object{"instanceId": vm.Info().InstanceId}, nil
	},
	"close":   func(context.Context, request) (object, error) { return nil, vm.Close() },
	"dispose": func(ctx context.Context, _ request) (object, error) { return nil, vm.Dispose(ctx) },

	"call": callByName,
	"next": nextOf,

	"exec": func(ctx context.Context, r request) (object, error) {
		return r.capture(vm.Command(ctx, r.Command, r.words()...))
	},
	"shell": func(ctx context.Context, r request) (object, error) {
		cmd := vm.Shell(ctx, r.Line)
		if r.Login != nil && !*r.Login {
			cmd.Args[1] = "-c"
		}
		return r.capture(cmd)
	},
	"script": func(ctx context.Context, r request) (object, error) {
		return r.capture(vm.Script(ctx, r.Script, r.words()...))
	},

	"spawn": func(ctx context.Context, r request) (object, error) {
		cmd := r.configure(vm.Command(ctx, r.Command, r.words()...))
		if r.OpenStdin {
			if _, err := cmd.StdinPipe(); err != nil {
				return nil, err
			}
		}
		return r.keep(cmd.Spawn())
	},
	"attach": func(ctx context.Context, r request) (object, error) {
		return r.keep(vm.Attach(ctx, r.ID, r.attachOptions()))
	},
	"terminal": func(ctx context.Context, r request) (_ object, err error) {
		var terminal *guestwire.Terminal
		if r.ID != "" && r.Command == "" {
			terminal, err = vm.AttachTerminal(ctx, r.ID, r.attachOptions())
		} else {
			terminal, err = r.configure(vm.Command(ctx, r.Command, r.words()...)).StartTerminal(r.size())
		}
		if err != nil {
			return nil, err
		}
		return r.keep(terminal.Process, nil)
	},

	"read": func(_ context.Context, r request) (object, error) {
		buffer := make([]byte, 64<<10)
		n, err := r.output().Read(buffer)
		if err != nil && err != io.EOF {
			return nil, err
		}
		return object{"data": buffer[:n]}, nil
	},
	"drain": func(_ context.Context, r request) (object, error) {
		return drain(r.output(), time.Duration(r.PauseMs)*time.Millisecond)
	},
	"event": func(ctx context.Context, r request) (object, error) {
		for event, err := range r.process().Events(ctx) {
			return object{
				"stream": event.Stream, "data": event.Data, "cursor": event.Cursor,
				"missingBytes": event.MissingBytes, "sizeUnknown": event.SizeUnknown,
			}, err
		}
		return object{"stream": "end"}, nil
	},
	"ack": func(_ context.Context, r request) (object, error) { return nil, r.process().Ack(r.Cursor) },
	"write": func(_ context.Context, r request) (object, error) {
		_, err := io.Copy(r.process().Stdin(), r.input())
		return nil, err
	},
	"endInput": func(_ context.Context, r request) (object, error) { return nil, r.process().Stdin().Close() },
	"exit": func(ctx context.Context, r request) (object, error) {
		exit, err := r.process().WaitForExit(ctx)
		return describeExit(exit), err
	},
	"result": func(ctx context.Context, r request) (object, error) { return describeRecord(r.process().Wait(ctx)) },
	"kill": func(ctx context.Context, r request) (object, error) {
		signal, err := guestwire.ParseSignal(fmt.Sprint(cmp.Or(r.Signal, "TERM")))
		if err != nil {
			return nil, err
		}
		delivered, err := r.process().Signal(ctx, signal, cmp.Or(scopes[r.Scope], guestwire.ScopeProcess))
		return object{"delivered": delivered}, err
	},
	"stop":   func(ctx context.Context, r request) (object, error) { return describeRecord(r.process().Cancel(ctx)) },
	"detach": func(ctx context.Context, r request) (object, error) { return nil, r.process().Detach(ctx) },
	"resize": func(ctx context.Context, r request) (object, error) { return nil, r.terminal().Resize(ctx, r.size()) },
	"hangUp": func(_ context.Context, r request) (object, error) { return nil, r.terminal().Close() },

	"get": func(ctx context.Context, r request) (object, error) {
		return describeRecord(vm.Executions.Get(ctx, r.ID))
	},
	"wait": func(ctx context.Context, r request) (object, error) {
		return describeRecord(vm.Executions.Wait(ctx, r.ID))
	},
	"cancel": func(ctx context.Context, r request) (object, error) {
		return describeRecord(vm.Executions.Cancel(ctx, r.ID))
	},
	"release": func(ctx context.Context, r request) (object, error) { return nil, vm.Executions.Release(ctx, r.ID) },
	"list": func(ctx context.Context, r request) (object, error) {
		filter, ids := guestwire.Filter{Labels: r.Labels}, []string{}
		for _, status := range r.Statuses {
			filter.Statuses = append(filter.Statuses, guestwire.Status(status))
		}
		for record, err := range vm.Executions.List(ctx, filter) {
			if err != nil {
				return nil, err
			}
			ids = append(ids, record.ID)
		}
		return object{"ids": ids}, nil
	},

	"writeFile": func(ctx context.Context, r request) (object, error) {
		options := guestwire.WriteOptions{Mode: (*fs.FileMode)(r.Mode), CreateParents: r.CreateParents, Exclusive: r.Exclusive}
		return describeFile(vm.Files.As(r.User).Write(ctx, r.Path, r.input(), options))
	},
	"readFile": func(ctx context.Context, r request) (object, error) {
		file, err := vm.Files.As(r.User).OpenRange(ctx, r.Path, r.Offset, *cmp.Or(r.Length, new(int64(-1))))
		if err != nil {
			return nil, err
		}
		defer file.Close()
		return drain(file, 0)
	},
	"statFile": func(ctx context.Context, r request) (object, error) {
		if r.Follow != nil && !*r.Follow {
			return describeFile(vm.Files.Lstat(ctx, r.Path))
		}
		return describeFile(vm.Files.Stat(ctx, r.Path))
	},
	"listDirectory": func(ctx context.Context, r request) (object, error) {
		entries, err := vm.Files.ReadDir(ctx, r.Path)
		names := []string{}
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
		return object{"names": names}, err
	},
	"makeDirectory": func(ctx context.Context, r request) (object, error) {
		if r.CreateParents {
			return nil, vm.Files.MkdirAll(ctx, r.Path, 0o755)
		}
		return nil, vm.Files.Mkdir(ctx, r.Path, 0o755)
	},
	"moveFile": func(ctx context.Context, r request) (object, error) {
		return nil, vm.Files.Rename(ctx, r.Path, r.Destination)
	},
	"removeFile": func(ctx context.Context, r request) (object, error) {
		if r.Recursive {
			return nil, vm.Files.RemoveAll(ctx, r.Path)
		}
		return nil, vm.Files.Remove(ctx, r.Path)
	},
	"dial": func(ctx context.Context, r request) (object, error) {
		conn, err := vm.DialContext(ctx, "tcp", fmt.Sprint(":", r.Port))
		if err != nil {
			return nil, err
		}
		defer conn.Close()
		written := make(chan error, 1)
		go func() {
			_, err := io.Copy(conn, r.input())
			written <- cmp.Or(err, conn.(*guestwire.Conn).CloseWrite())
		}()
		digest, err := drain(conn, 0)
		return digest, cmp.Or(err, <-written)
	},
	"waitForPort": func(ctx context.Context, r request) (object, error) {
		ctx, cancel := context.WithTimeout(ctx, cmp.Or(duration(r.TimeoutMs), guestwire.Forever))
		defer cancel()
		return nil, vm.WaitForPort(ctx, "tcp", fmt.Sprint(":", r.Port))
	},
	"stats": func(ctx context.Context, _ request) (object, error) {
		stats, err := vm.Stats(ctx)
		return object{
			"memoryTotalBytes": stats.GetMemory().GetTotalBytes(),
			"cpuCount":         stats.GetCpu().GetCount(),
			"running":          stats.GetAgent().GetRunning(),
		}, err
	},
}

func duration(ms *int64) time.Duration {
	if ms == nil {
		return 0
	}
	return cmp.Or(time.Duration(*ms)*time.Millisecond, guestwire.NoWait)
}

func (r request) words() (words []string) {
	for _, arg := range r.Args {
		words = append(words, textOf(arg))
	}
	return words
}

func (r request) configure(cmd *guestwire.Cmd) *guestwire.Cmd {
	cmd.Dir, cmd.User, cmd.ID, cmd.Labels, cmd.MergeStderr = r.Cwd, r.User, r.ID, r.Labels, r.MergeStderr
	cmd.Name, cmd.Session = r.Name, r.Session
	cmd.Timeout, cmd.KillGrace = duration(r.TimeoutMs), duration(r.KillGraceMs)
	cmd.Detached, cmd.OwnerKey, cmd.ManualAck = r.Detached, r.OwnerKey, r.ManualAck
	if cmd.GeneratedID = r.GeneratedID; r.NoTimeout {
		cmd.Timeout = guestwire.Forever
	}
	for name, value := range r.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

func (r request) capture(cmd *guestwire.Cmd) (object, error) {
	cmd.Stdin, cmd.MaxOutputBytes, cmd.Truncate = r.input(), r.MaxOutputBytes, r.OnOverflow == "truncate"
	return describeResult(r.configure(cmd).Capture())
}

func (r request) attachOptions() guestwire.AttachOptions {
	return guestwire.AttachOptions{Cursor: r.Cursor, OwnerKey: r.OwnerKey, ReadOnly: r.ReadOnly, Takeover: r.Takeover, ManualAck: r.ManualAck}
}

func (r request) input() io.Reader {
	if r.File == "" {
		return bytes.NewReader(r.Data)
	}
	file, err := os.Open(r.File)
	if err != nil {
		panic(err)
	}
	return file
}

func (r request) keep(process *guestwire.Process, err error) (object, error) {
	if err != nil {
		return nil, err
	}
	handles.Store(r.Handle, process)
	return object{"id": process.ID, "pid": process.Pid}, nil
}

func (r request) process() *guestwire.Process {
	process, _ := handles.Load(r.Handle)
	return process.(*guestwire.Process)
}

func (r request) terminal() *guestwire.Terminal { return &guestwire.Terminal{Process: r.process()} }

func (r request) size() guestwire.TerminalSize {
	return guestwire.TerminalSize{Cols: r.Cols, Rows: r.Rows}
}

func (r request) output() io.Reader {
	if r.Stream == "stderr" {
		return r.process().Stderr()
	}
	return r.process().Stdout()
}
