package guestwire

import (
	"context"
	"time"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

const (
	maxDrawingBytes = 3 << 20
	// The agent may first have to run megabytes of output through its terminal emulator.
	screenHold = 30 * time.Second
)

// attachWithScreen joins a running terminal, whose output then begins with a drawing of its screen.
func (vm *VM) attachWithScreen(ctx context.Context, id string, options AttachOptions) (*Process, error) {
	request := &pb.GetScreenRequest{Id: id, InstanceId: options.InstanceID}
	if !options.ReadOnly {
		// An owner needs only the cursor of this first screen, and fetches the real one after attaching.
		request.ScrollbackLines = new(uint32(0))
	}
	screen, err := vm.channel.screen(ctx, request)
	if err != nil {
		return nil, err
	}
	options.Cursor = screen.Cursor
	p, err := vm.attach(ctx, id, options)
	if err != nil {
		return nil, err
	}
	if !options.ReadOnly {
		// Output from before this caller became the owner may contain terminal queries, which a replay would answer too
		// late. So fetch the screen again, and skip that output.
		p.mu.Lock()
		request = &pb.GetScreenRequest{Id: id, InstanceId: p.instanceID, OwnerKey: p.ownerKey, OwnerEpoch: p.ownerEpoch}
		p.mu.Unlock()
		if screen, err = vm.channel.screen(ctx, request); err == nil && screen.Cursor < options.Cursor {
			err = brokenReply("its screen is older than an earlier one")
		}
		if err != nil {
			_ = p.Detach(vm.channel.life)
			return nil, err
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.output.beginWith(screen)
	p.updateFlowControl()
	return p, nil
}

// screen fetches a terminal's current screen, as one event that takes the place of all its output so far.
func (ch *channel) screen(ctx context.Context, request *pb.GetScreenRequest) (Event, error) {
	response, err := call(ctx, ch, ch.process.GetScreen, request, callOptions{hold: screenHold, dataBytes: maxDrawingBytes})
	if err != nil {
		return Event{}, err
	}
	if response.Cursor > maxCursor {
		return Event{}, brokenReply("its screen has the cursor %d", response.Cursor)
	}
	return Event{Stream: StreamStdout, Data: response.Drawing, Cursor: int64(response.Cursor)}, nil
}

// beginWith replaces the output before the screen's cursor with the screen, even if that output has yet to arrive.
func (o *output) beginWith(screen Event) {
	stdout := &o.queues[0]
	arrived := stdout.events
	stdout.events, stdout.heldBytes, o.screenCursor = nil, 0, screen.Cursor
	if len(screen.Data) > 0 {
		stdout.push(screen)
	}
	for _, event := range arrived {
		o.push(event)
	}
}

// after returns the part of an event that follows the cursor, if there is any.
func (e Event) after(cursor int64) (Event, bool) {
	length := max(e.Cursor-cursor, 0)
	e.MissingBytes = min(e.MissingBytes, length)
	e.Data = e.Data[max(int64(len(e.Data))-length, 0):]
	return e, length > 0 || e.SizeUnknown
}
