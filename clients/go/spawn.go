package guestwire

import (
	"cmp"
	"context"
	"crypto/rand"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

// streamSettings is what the ways of starting a streamed execution differ in.
type streamSettings struct {
	openInput bool
	// wanted says whether stdout and stderr have a reader.
	wanted   [2]bool
	merge    bool
	terminal *pb.Terminal
}

// AttachOptions says how to join an execution. With the zero value, the caller becomes the owner of a detached
// execution, and reads from the beginning.
type AttachOptions struct {
	// Cursor is where in the log to begin.
	Cursor int64
	// History makes [VM.AttachTerminal] with no Cursor give the log's own bytes, in place of the screen.
	History bool
	// Resumes says that Cursor is that of an event which was received. If a restore has undone that output, the stream is
	// ErrInterrupted.
	Resumes bool
	// OwnerKey resumes as the owner that has this key. Default: a random one.
	OwnerKey string
	// ReadOnly observes: it slows nobody, cannot write, and gets a gap if it falls behind.
	ReadOnly bool
	// Takeover replaces another owner.
	Takeover bool
	// InstanceID is the one under which it was started. An id that was lost is then ErrInterrupted, not ErrNotFound.
	InstanceID string
	// ManualAck makes the guest keep output until [Process.Ack] is called for it.
	ManualAck bool
	// OnGap is told of output that is no longer kept, and reading goes on. Without it, the read that meets a gap
	// returns [ErrExpired], and the next goes on after it.
	OnGap func(Event)
}

// Spawn is like Start, but keeps the output that has no writer for the caller, who reads it from the Process as two
// streams or as events. Input is open only after StdinPipe, or with a Stdin.
func (c *Cmd) Spawn() (*Process, error) {
	if err := c.start(streamSettings{openInput: c.inputPiped || c.Stdin != nil, wanted: [2]bool{true, true}}); err != nil {
		return nil, err
	}
	return c.Process, nil
}

func (c *Cmd) start(settings streamSettings) error {
	if err := c.checkUnused(); err != nil {
		return err
	}
	if c.used = true; c.process == nil {
		c.process = c.vm.newProcess()
	}
	p := c.process
	for index, wanted := range settings.wanted {
		if !wanted {
			p.drop(&p.output.queues[index])
		}
	}
	if err := c.launch(p, settings); err != nil {
		p.close(err)
		return err
	}
	p.Pid, c.Process = p.Record().Pid, p
	if !c.Detached {
		p.stopWithContext(c)
	}
	c.startCopies(settings)
	return nil
}

func (c *Cmd) launch(p *Process, settings streamSettings) error {
	request, err := c.spawnRequest(settings)
	if err != nil {
		return err
	}
	ch := c.vm.channel
	return c.vm.starts.run(c, func(ctx context.Context, st *start) error {
		request.Id, request.InstanceId = st.id, st.calls.instanceID
		st.setOwnerKey(request.OwnerKey)
		p.mu.Lock()
		p.ID, p.instanceID, p.ownerKey = st.id, st.calls.instanceID, request.OwnerKey
		p.start, p.manualAck, p.onGap = st, c.ManualAck, c.OnGap
		p.mu.Unlock()
		if !c.Detached {
			return p.open(ctx, &eventStream{spawn: request, retries: st.retries})
		}
		return p.useRecord(call(ctx, ch, ch.process.Spawn, request, callOptions{retries: st.retries}))
	})
}

func (c *Cmd) spawnRequest(settings streamSettings) (*pb.SpawnRequest, error) {
	if c.Detached && c.OwnerKey != "" {
		return nil, invalid("OwnerKey", "excludes Detached, which means no owner")
	}
	if c.Truncate {
		return nil, invalid("Truncate", "needs Capture: streamed output has no limit")
	}
	request, err := c.request()
	if err != nil {
		return nil, err
	}
	request.OpenStdin, request.Terminal = settings.openInput, settings.terminal
	request.MergeStderr = request.MergeStderr || settings.merge
	if settings.terminal != nil {
		request.RequiredCapabilities = append(request.RequiredCapabilities, "terminal")
	}
	if c.RetainBytes != 0 {
		request.RetainBytes = new(uint64(max(c.RetainBytes, 0)))
	}
	if !c.Detached {
		request.OwnerKey = cmp.Or(c.OwnerKey, rand.Text())
		// As in os/exec, a child that holds output which nobody wants does not hold up Wait.
		if settings.wanted == [2]bool{} {
			request.AfterExit = cmp.Or(request.AfterExit, pb.AfterExit_AFTER_EXIT_LEAVE)
		}
	}
	return request, nil
}

// stopWithContext stops the execution when the command's context ends, unless the status is final or the process is
// detached by then.
func (p *Process) stopWithContext(cmd *Cmd) {
	p.unwatch = context.AfterFunc(cmd.ctx, func() {
		if record, err := p.start.stop(cmd); record != nil {
			p.lockAndUpdateRecord(record)
		} else {
			p.close(err.about(p.ID, StartedYes))
		}
	})
	context.AfterFunc(p.active, func() { p.unwatch() })
}

// Attach joins an execution by its id or name, as its owner or as an observer. The context bounds only the joining.
func (vm *VM) Attach(ctx context.Context, id string, options AttachOptions) (*Process, error) {
	id, err := vm.executionsUnder(options.InstanceID).idOf(ctx, id)
	if err != nil {
		return nil, err
	}
	return vm.attach(ctx, id, options)
}

func (vm *VM) attach(ctx context.Context, id string, options AttachOptions) (*Process, error) {
	if options.ReadOnly && (options.Takeover || options.OwnerKey != "") {
		return nil, invalid("ReadOnly", "excludes Takeover and OwnerKey")
	}
	if options.Cursor < 0 || options.Cursor > maxCursor {
		return nil, invalid("Cursor", "is %d: give 0, or an event's cursor", options.Cursor)
	}
	p := vm.newProcess()
	p.ID, p.instanceID, p.received, p.hasReceived = id, options.InstanceID, options.Cursor, options.Resumes
	p.readOnly, p.manualAck, p.onGap = options.ReadOnly, options.ManualAck, options.OnGap
	var err error
	if options.ReadOnly {
		err = p.useRecord(p.calls().get(ctx, id))
	} else {
		p.ownerKey = cmp.Or(options.OwnerKey, rand.Text())
		err = p.open(ctx, &eventStream{takeover: options.Takeover, retries: vm.channel.newRetries()})
	}
	if err != nil {
		p.close(err)
		return nil, err
	}
	p.Pid = p.Record().Pid
	return p, nil
}
