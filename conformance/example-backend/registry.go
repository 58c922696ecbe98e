// This file knows every id, so that a command runs once however often its start is repeated.
// Rules: 2.5, 4.1 to 4.7, 14.2.

package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"sync"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

// maxIDs bounds the ids that are remembered, with or without a record.
const maxIDs = 500_000

var (
	mu           sync.Mutex
	executions   = map[string]*execution{}
	expired      = map[string]pb.Started{} // The used ids whose records are gone.
	running      int
	shuttingDown bool
)

// startOnce starts a program, or finds the execution that an earlier start with this id made. exec is nil unless the
// start is an Exec.
func startOnce(ctx context.Context, request *pb.SpawnRequest, exec *pb.ExecRequest) (*execution, error) {
	request.Cwd = cmp.Or(request.Cwd, workspace)
	command := fingerprint(request, exec)
	e := executions[request.Id]
	if e == nil {
		if request.Id == "" {
			request.Id, request.GeneratedId = rand.Text(), true
			request.AbandonAfterMs = new(request.GetAbandonAfterMs()) // Nobody could come back for it, so the default is 0.
		}
		if err := cmp.Or(checkUnused(request.Id, request.InstanceId), checkRoom(request.Id)); err != nil {
			return nil, err
		}
		e = newExecution(request.Id)
		e.command = command
		e.start(request, exec)
	}

	switch {
	case e.barred:
		return nil, e.fail(pb.ErrorCode_ERROR_CODE_ABORTED, "it was cancelled before its start")
	case e.command != command:
		return nil, e.fail(pb.ErrorCode_ERROR_CODE_ALREADY_EXISTS, "the id was used for another command")
	case e.record.Failure != nil:
		e.endingSent(ctx)
		return nil, fail(e.record.Failure.Detail, "%s", e.record.Failure.Message)
	}
	return e, nil
}

// fingerprint is the same for two starts only if they are the same command. The quotes keep the parts apart,
// and fmt prints a map in the order of its keys.
func fingerprint(r *pb.SpawnRequest, exec *pb.ExecRequest) [sha256.Size]byte {
	return sha256.Sum256(fmt.Appendf(nil, "%t %q %q %q %q %t %x",
		exec != nil, r.Command, r.Args, r.Cwd, r.Env, r.MergeStderr, sha256.Sum256(exec.GetStdin())))
}

// find gives the execution that a call names.
func find(id, instance string) (*execution, error) {
	if e := executions[id]; e != nil {
		return e, nil
	}
	return nil, cmp.Or(
		validateID(id),
		checkUnused(id, instance),
		failAbout(id, pb.Started_STARTED_NO, pb.ErrorCode_ERROR_CODE_NOT_FOUND, "there is none with this id"),
	)
}

func validateID(id string) error {
	return require(idForm.MatchString(id), "id", "match "+idForm.String())
}

// checkUnused checks that an id with no record is sure never to have run.
func checkUnused(id, instance string) error {
	if started, used := expired[id]; used {
		return failAbout(id, started, pb.ErrorCode_ERROR_CODE_EXPIRED, "the id was used, and its record is gone")
	}
	if instance != "" && instance != instanceID {
		return failAbout(id, pb.Started_STARTED_UNKNOWN, pb.ErrorCode_ERROR_CODE_INTERRUPTED,
			"the backend is another instance now, and cannot tell whether it ran")
	}
	return nil
}

func checkRoom(id string) error {
	switch {
	case shuttingDown:
		return failAbout(id, pb.Started_STARTED_NO, pb.ErrorCode_ERROR_CODE_UNAVAILABLE, "the backend is shutting down")
	case running >= int(limits.MaxRunning):
		return noRoom(id, pb.Started_STARTED_NO, "max_running", uint64(limits.MaxRunning))
	case countPinned() >= int(limits.MaxFinished):
		return noRoom(id, pb.Started_STARTED_NO, "max_finished", uint64(limits.MaxFinished))
	}
	return checkRoomForID(id)
}

func checkRoomForID(id string) error {
	if len(executions)+len(expired) >= maxIDs {
		return noRoom(id, pb.Started_STARTED_NO, "memory_budget_bytes", limits.MemoryBudgetBytes)
	}
	return nil
}
