package guestwire

import (
	"context"
	"math"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

// A TerminalSize counts character cells.
type TerminalSize struct{ Cols, Rows int }

// A Terminal is a process on a pseudo-terminal. It implements [io.ReadWriteCloser] for that terminal.
type Terminal struct{ *Process }

// StartTerminal is like [Cmd.Spawn], but runs the program on a pseudo-terminal. A zero size means 80 by 24. TERM is
// xterm-256color unless Env sets it. If the program's name is empty, the user's login shell is run.
func (c *Cmd) StartTerminal(size TerminalSize) (*Terminal, error) {
	if err := size.check(); err != nil {
		return nil, err
	}
	terminal := &pb.Terminal{Cols: unless(0, uint32(size.Cols)), Rows: unless(0, uint32(size.Rows))}
	if err := c.start(streamSettings{openInput: true, wanted: [2]bool{true, false}, terminal: terminal}); err != nil {
		return nil, err
	}
	return &Terminal{c.Process}, nil
}

// AttachTerminal is like [VM.Attach], for an execution with a terminal. Without a Cursor, the output of a running
// terminal begins with bytes that redraw its screen, and the output of a finished one begins at the oldest byte kept.
func (vm *VM) AttachTerminal(ctx context.Context, id string, options AttachOptions) (*Terminal, error) {
	// Check for a terminal before attaching, so that a mistaken call does not take an execution from its owner.
	record, err := vm.executionsUnder(options.InstanceID).Get(ctx, id)
	if err != nil {
		return nil, err
	}
	if record.Terminal == nil {
		return nil, newError(ErrInvalidState, "%s has no terminal: use Attach", id).about(record.ID, StartedYes)
	}
	attach := vm.attach
	if options.Cursor == 0 && !options.History && !record.Final() && vm.channel.has("screen") {
		attach = vm.attachWithScreen
	}
	p, err := attach(ctx, record.ID, options)
	if err != nil {
		return nil, err
	}
	p.fromHistory = options.Cursor == 0
	p.Stderr().Close()
	return &Terminal{p}, nil
}

// Read reads the terminal's output.
func (t *Terminal) Read(into []byte) (int, error) { return t.Stdout().Read(into) }

// Write sends input to the terminal, as if it were typed.
func (t *Terminal) Write(data []byte) (int, error) { return t.Stdin().Write(data) }

// Resize sets the size, which sends SIGWINCH.
func (t *Terminal) Resize(ctx context.Context, size TerminalSize) error {
	if err := t.checkWritable(); err != nil {
		return err
	}
	if err := size.check(); err != nil {
		return err
	}
	t.mu.Lock()
	request := &pb.ResizeRequest{
		Id: t.ID, InstanceId: t.instanceID, OwnerKey: t.ownerKey, OwnerEpoch: t.ownerEpoch,
		Cols: uint32(size.Cols), Rows: uint32(size.Rows),
	}
	t.mu.Unlock()
	_, err := call(ctx, t.vm.channel, t.vm.channel.process.Resize, request, callOptions{})
	return err
}

// Close hangs up the terminal, which sends SIGHUP to its session and ends the output. For an observer, it only stops
// reading. After Detach, it does nothing.
func (t *Terminal) Close() error {
	ch := t.vm.channel
	if t.readOnly {
		return t.Detach(ch.life)
	}
	t.mu.Lock()
	if t.record.Final() || (t.failure == nil && t.output.ending != nil) {
		t.mu.Unlock()
		return nil
	}
	err := t.flushInput(ch.life)
	request := t.inputRequest()
	t.mu.Unlock()
	if request.HangUp, request.WaitMs = true, wireMs(NoWait); err == nil {
		_, err = call(ch.life, ch, ch.process.WriteInput, request, callOptions{})
	}
	return err
}

func (s TerminalSize) check() error {
	if min(s.Cols, s.Rows) < 0 || max(s.Cols, s.Rows) > math.MaxUint16 {
		return invalid("size", "is %d by %d: give from 1 to %d of each", s.Cols, s.Rows, math.MaxUint16)
	}
	return nil
}
