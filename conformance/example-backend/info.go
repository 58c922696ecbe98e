// This file declares what the backend can do, and its limits.
// Rules: 1.2, 1.3.

package main

import (
	"context"
	"crypto/rand"
	"time"

	"golang.org/x/sys/unix"
	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

var (
	capabilities = []string{"exec"}
	instanceID   = rand.Text()
	workspace    string // The directory in which the backend was started.
)

// limits begins with the least that core/1 allows.
var limits = &pb.Limits{
	MaxArgs:            1024,
	MaxArgBytes:        32 * kib,
	MaxArgsTotalBytes:  128 * kib,
	MaxEnvVars:         256,
	MaxEnvVarBytes:     32 * kib,
	MaxEnvTotalBytes:   128 * kib,
	MaxExecStdinBytes:  1 * mib,
	ExecOutputBytes:    64 * kib,
	MaxExecOutputBytes: 1 * mib,
	MaxMessageBytes:    2 * mib,
	MaxRunning:         16,
	MaxFinished:        64,
	ExecTimeoutMs:      60_000,
	MaxTimeoutMs:       3_600_000,
	MaxKillGraceMs:     10_000,
	IdMemoryMs:         60_000,
	WindowBytes:        64 * kib,
	RetainBytes:        64 * kib,
	MaxRetainBytes:     1 * mib,
	MaxWaitMs:          30_000,
	MaxStreams:         100,

	// The profile leaves these to the backend.
	MaxScriptBytes:      32 * kib,
	DetachedRetainBytes: 64 * kib,
	MemoryBudgetBytes:   256 * mib,
	KillGraceMs:         2_000,
	AbandonAfterMs:      60_000,
	HeartbeatMs:         5_000,
	SilenceMs:           30_000,
	MaxConnections:      256,
}

// raiseLimits sets the limits that suit everyday commands.
func raiseLimits() {
	limits.MaxArgBytes, limits.MaxArgsTotalBytes, limits.MaxScriptBytes = 120*kib, 1*mib, 1*mib
	limits.ExecOutputBytes, limits.MaxExecOutputBytes = 1*mib, 16*mib
	limits.MaxExecStdinBytes, limits.MaxMessageBytes = 4*mib, 8*mib
	limits.MaxRunning, limits.MaxFinished = 128, 512
	limits.WindowBytes, limits.MaxKillGraceMs = 1*mib, 600_000
}

func (service) Info(context.Context, *pb.InfoRequest) (*pb.InfoResponse, error) {
	var kernel unix.Utsname
	unix.Uname(&kernel) // It fails only for a bad address.
	return &pb.InfoResponse{
		Name:             "example-backend",
		Version:          "1",
		ProtocolRevision: 3,
		InstanceId:       instanceID,
		Capabilities:     capabilities,
		Limits:           limits,
		TreeTracking:     pb.TreeTracking_TREE_TRACKING_PROC,
		Defaults:         &pb.Defaults{Workspace: validText(workspace)},
		KernelRelease:    unix.ByteSliceToString(kernel.Release[:]),
		Machine:          unix.ByteSliceToString(kernel.Machine[:]),
	}, nil
}

func milliseconds(count uint32) time.Duration { return time.Duration(count) * time.Millisecond }

// valueOr gives an optional field's value, or its default. A zero that the caller has set is a value.
func valueOr[T any](field *T, fallback T) T {
	if field == nil {
		return fallback
	}
	return *field
}
