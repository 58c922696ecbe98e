package guestwire

import (
	"cmp"
	"context"
	"crypto/rand"
	"iter"
	"math"
	"strings"
	"time"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

const (
	// How long a backend holds a call that waits, unless it is told.
	defaultHold = 30 * time.Second
	// The pause before a loop calls again after no progress, in case the backend answers at once and does not wait.
	pollPause     = 100 * time.Millisecond
	maxKillGrace  = 10 * time.Minute
	pageBytes     = 8 << 20
	maxEmptyPages = 1000
)

// Executions makes calls by id. A name may stand for an id: it means the active execution that has it, or else the newest.
type Executions struct {
	channel *channel
	// With an instance id, the backend can tell an id that it has forgotten (ErrInterrupted) from one that was never
	// used.
	instanceID string
	takesNames bool
}

// A Filter selects the records that have any of Statuses and all of Labels. The zero value selects all.
type Filter struct {
	Statuses []Status
	Labels   map[string]string
}

// CancelOptions says how to stop a tree.
type CancelOptions struct {
	// KillGrace is the time from SIGTERM to SIGKILL, in place of the start's.
	KillGrace time.Duration
	// Background returns at once, and not when the stop is over.
	Background bool
}

// ReadOptions selects a page of output.
type ReadOptions struct {
	Cursor int64
	// MaxBytes is 1 MiB by default, and 4 MiB at most.
	MaxBytes int
	// Wait is how long to wait for output or the end. Default 30 s.
	Wait time.Duration
	// With the OwnerKey, the call also acknowledges the log up to Cursor.
	OwnerKey string
}

// An OutputPage is a part of an execution's log.
type OutputPage struct {
	Events []Event
	// Cursor is the one to ask for next.
	Cursor int64
	// Done says that the status is final and Cursor is the end of the log.
	Done   bool
	Record *Record
}

// Get returns the record as it is.
func (e Executions) Get(ctx context.Context, id string) (*Record, error) {
	return recordIn(e.get(ctx, id))
}

func (e Executions) get(ctx context.Context, id string) (*pb.GetResponse, error) {
	request := &pb.GetRequest{Id: id, InstanceId: e.instanceID, OrName: e.mayBeName(id)}
	response, err := call(ctx, e.channel, e.channel.process.Get, request, callOptions{})
	if record := response.GetRecord(); request.OrName && record != nil && record.Id != id && record.Name != id {
		return nil, brokenReply("it answered about another execution than %s", id)
	}
	return response, err
}

// List yields the records that match, oldest first, and fetches them a page at a time. An error is its last pair.
func (e Executions) List(ctx context.Context, filter Filter) iter.Seq2[*Record, error] {
	return paged(maxEmptyPages, func(token string) (records []*Record, next string, err error) {
		request := &pb.ListRequest{Labels: filter.Labels, PageToken: token}
		for _, status := range filter.Statuses {
			value := pb.Status_value["STATUS_"+strings.ToUpper(string(status))]
			if value == 0 {
				return nil, "", invalid("Statuses", "has the unknown status %q", status)
			}
			request.Statuses = append(request.Statuses, pb.Status(value))
		}
		page, err := call(ctx, e.channel, e.channel.process.List, request, callOptions{dataBytes: pageBytes})
		for _, message := range page.GetRecords() {
			record, err := toRecord(message)
			if err != nil {
				return nil, "", err
			}
			records = append(records, record)
		}
		return records, page.GetNextPageToken(), err
	})
}

// Wait returns the record once its status is final, whatever that is.
func (e Executions) Wait(ctx context.Context, id string) (*Record, error) {
	return e.wait(ctx, id, false)
}

// WaitForExit is like Wait, but also returns at the exit, though children may still hold the output open.
func (e Executions) WaitForExit(ctx context.Context, id string) (*Record, error) {
	return e.wait(ctx, id, true)
}

func (e Executions) wait(ctx context.Context, id string, untilExit bool) (*Record, error) {
	id, err := e.idOf(ctx, id)
	if err != nil {
		return nil, err
	}
	ch := e.channel
	hold := min(defaultHold, reported(ch.limits().GetMaxWaitMs(), defaultHold))
	// A wait can outlast a restart or a restore. It names its instance, so that an execution which the backend has
	// forgotten is ErrInterrupted and not ErrNotFound.
	instanceID := cmp.Or(e.instanceID, ch.info.Load().GetInstanceId())
	request := &pb.WaitRequest{Id: id, InstanceId: instanceID, WaitMs: wireMs(hold), UntilExit: untilExit}
	for {
		begun := time.Now()
		record, err := recordIn(call(ctx, ch, ch.process.Wait, request, callOptions{hold: hold}))
		if err != nil || record.Final() || (untilExit && record.Exit != nil) {
			return record, err
		}
		if err := sleep(ctx, pollPause-time.Since(begun)); err != nil {
			return nil, err
		}
	}
}

// Cancel stops the whole tree, and returns the final record. If the id is unknown, no later start under it will run.
func (e Executions) Cancel(ctx context.Context, id string) (*Record, error) {
	return e.CancelWith(ctx, id, CancelOptions{})
}

// CancelWith is like Cancel, with options.
func (e Executions) CancelWith(ctx context.Context, id string, options CancelOptions) (*Record, error) {
	id, err := e.idOf(ctx, id)
	if err != nil {
		return nil, err
	}
	request := &pb.CancelRequest{Id: id, InstanceId: e.instanceID, KillGraceMs: wireMs(options.KillGrace), NoWait: options.Background}
	hold := orDefault(options.KillGrace, maxKillGrace)
	return recordIn(call(ctx, e.channel, e.channel.process.Cancel, request, callOptions{hold: hold}))
}

// Signal sends a signal exactly once, and reports whether any process got it.
func (e Executions) Signal(ctx context.Context, id string, signal Signal, scope Scope) (delivered bool, err error) {
	if !signal.valid() {
		return false, invalid("signal", "is %d: give a number from 1 to %d", signal, maxSignal)
	}
	if id, err = e.idOf(ctx, id); err != nil {
		return false, err
	}
	response, err := call(ctx, e.channel, e.channel.process.Signal, &pb.SignalRequest{
		Id:         id,
		InstanceId: e.instanceID,
		Signal:     &pb.SignalRequest_Number{Number: uint32(signal)},
		Scope:      pb.SignalScope(scope),
		RequestId:  rand.Text(),
	}, callOptions{})
	return response.GetDelivered(), err
}

// Release forgets a finished execution and its output.
func (e Executions) Release(ctx context.Context, id string) error {
	id, err := e.idOf(ctx, id)
	if err != nil {
		return err
	}
	return change(ctx, e.channel, e.channel.process.Release, &pb.ReleaseRequest{Id: id, InstanceId: e.instanceID})
}

// ReadOutput returns one page of output, waiting a while for some.
func (e Executions) ReadOutput(ctx context.Context, id string, options ReadOptions) (*OutputPage, error) {
	if options.Cursor < 0 || options.MaxBytes < 0 {
		return nil, invalid("ReadOptions", "has a negative Cursor or MaxBytes")
	}
	id, err := e.idOf(ctx, id)
	if err != nil {
		return nil, err
	}
	request := &pb.ReadOutputRequest{Id: id, Cursor: uint64(options.Cursor), WaitMs: wireMs(options.Wait), OwnerKey: options.OwnerKey}
	if options.MaxBytes > 0 {
		request.MaxBytes = new(uint32(min(options.MaxBytes, math.MaxInt32)))
	}
	hold := orDefault(options.Wait, defaultHold)
	response, err := call(ctx, e.channel, e.channel.process.ReadOutput, request, callOptions{hold: hold, dataBytes: pageBytes})
	record, err := recordIn(response, err)
	if err != nil {
		return nil, err
	}
	page := &OutputPage{Cursor: options.Cursor, Done: response.Done, Record: record}
	add := func(event Event, err error) error {
		page.Events, page.Cursor = append(page.Events, event), event.Cursor
		return err
	}
	if response.Gap != nil {
		if err := add(gapEvent(page.Cursor, response.Gap)); err != nil {
			return nil, err
		}
	}
	for _, output := range response.Output {
		if err := add(outputEvent(page.Cursor, output)); err != nil {
			return nil, err
		}
	}
	if uint64(page.Cursor) != response.Cursor {
		return nil, brokenReply("its output ends at cursor %d, not %d", page.Cursor, response.Cursor)
	}
	return page, nil
}

func recordIn(response interface{ GetRecord() *pb.Execution }, err error) (*Record, error) {
	if err != nil {
		return nil, err
	}
	return toRecord(response.GetRecord())
}

// paged yields the items of every page, and holds one page at a time.
func paged[Item any](maxEmpty int, fetch func(token string) (items []Item, next string, err error)) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		for token, emptyPages := "", 0; ; {
			items, next, err := fetch(token)
			if emptyPages++; len(items) > 0 {
				emptyPages = 0
			}
			if err == nil && next != "" && (next == token || emptyPages > maxEmpty) {
				err = brokenReply("its listing does not move on")
			}
			if err != nil {
				yield(*new(Item), err)
				return
			}
			for _, item := range items {
				if !yield(item, nil) {
					return
				}
			}
			if token = next; token == "" {
				return
			}
		}
	}
}
