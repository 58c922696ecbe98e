// This file answers Signal.
// Rules: 7.1 to 7.4.

package main

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

// An execution remembers at least its last few request ids, and refuses a new one when it has too many that are recent.
const (
	leastSignalIDs = 64
	mostSignalIDs  = 16_384
)

type sentSignal struct {
	requestID string
	delivered bool
	at        time.Time
}

func (service) Signal(_ context.Context, r *pb.SignalRequest) (*pb.SignalResponse, error) {
	signal, invalid := chosenSignal(r)
	mu.Lock()
	defer mu.Unlock()
	e, err := find(r.Id, r.InstanceId)
	if err := cmp.Or(invalid, knownValue(r.Scope, "scope"), shortKey(r.RequestId, "request_id"), err); err != nil {
		return nil, err
	}
	if r.RequestId == "" {
		return &pb.SignalResponse{Delivered: e.send(signal, r.Scope)}, nil
	}

	for len(e.signals) > leastSignalIDs && time.Since(e.signals[0].at) > milliseconds(limits.IdMemoryMs) {
		e.signals = e.signals[1:]
	}
	index := slices.IndexFunc(e.signals, func(sent sentSignal) bool { return sent.requestID == r.RequestId })
	if index < 0 {
		if index = len(e.signals); index >= mostSignalIDs {
			return nil, noRoom(r.Id, e.started(), "memory_budget_bytes", limits.MemoryBudgetBytes)
		}
		e.signals = append(e.signals, sentSignal{r.RequestId, e.send(signal, r.Scope), time.Now()})
	}
	return &pb.SignalResponse{Delivered: e.signals[index].delivered}, nil
}

func chosenSignal(r *pb.SignalRequest) (unix.Signal, error) {
	switch chosen := r.Signal.(type) {
	case *pb.SignalRequest_Number:
		return unix.Signal(chosen.Number), require(chosen.Number >= 1 && chosen.Number <= 64, "number", "be from 1 to 64")
	case *pb.SignalRequest_Name:
		signal := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(chosen.Name), "SIG"))
		return signal, require(signal != 0, "name", "be a signal's name, such as SIGINT")
	}
	return unix.SIGTERM, nil
}

// send says whether any process got the signal.
func (e *execution) send(signal unix.Signal, scope pb.SignalScope) bool {
	if e.treeGone() {
		return false
	}
	if scope == pb.SignalScope_SIGNAL_SCOPE_PROCESS_GROUP || scope == pb.SignalScope_SIGNAL_SCOPE_TREE {
		return len(e.tree.signal(signal, scope == pb.SignalScope_SIGNAL_SCOPE_TREE)) > 0
	}
	return e.tree.leader != 0 && unix.Kill(e.tree.leader, signal) == nil
}
