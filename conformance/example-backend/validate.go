// This file checks all of a start that does not depend on the backend's state, before any work is done.
// Rules: 1.4, 1.12, 2.2, 3.5, 4.1, 14.1, 14.5.

package main

import (
	"cmp"
	"path"
	"regexp"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

var (
	idForm       = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,127}$`)
	variableForm = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
)

func validateStart(r *pb.SpawnRequest) error {
	return cmp.Or(
		validateCapabilities(r),
		require(r.Command != "", "command", "be set"),
		withoutNUL(r.Command, "command"),
		atMost(len(r.Command), "command", "max_arg_bytes", limits.MaxArgBytes),
		validateShellText(r),
		validateArgs(withoutShellText(r)),
		validateEnv(r.Env),
		require(r.Cwd == "" || path.IsAbs(r.Cwd), "cwd", "be an absolute path"),
		withoutNUL(r.Cwd, "cwd"),
		require(r.Id == "" || idForm.MatchString(r.Id), "id", "match "+idForm.String()),
		require(valueOr(r.TimeoutMs, 1) > 0, "timeout_ms", "be 1 or more"),
		atMost(r.GetTimeoutMs(), "timeout_ms", "max_timeout_ms", limits.MaxTimeoutMs),
		atMost(r.GetKillGraceMs(), "kill_grace_ms", "max_kill_grace_ms", limits.MaxKillGraceMs),
		knownValue(r.AfterExit, "after_exit"),
		require(!r.NeverAbandon || r.AbandonAfterMs == nil, "never_abandon", "not be set with abandon_after_ms"),
		shortKey(r.OwnerKey, "owner_key"),
		atMost(r.GetRetainBytes(), "retain_bytes", "max_retain_bytes", limits.MaxRetainBytes),
	)
}

func validateExec(r *pb.ExecRequest) error {
	return cmp.Or(
		needs("truncate", r.OnOverflow == pb.Overflow_OVERFLOW_TRUNCATE),
		knownValue(r.OnOverflow, "on_overflow"),
		atMost(len(r.Stdin), "stdin", "max_exec_stdin_bytes", limits.MaxExecStdinBytes),
		atMost(r.GetMaxOutputBytes(), "max_output_bytes", "max_exec_output_bytes", limits.MaxExecOutputBytes),
	)
}

// validateCapabilities refuses each field that the schema marks with a capability. Only will_confirm may be ignored.
func validateCapabilities(r *pb.SpawnRequest) error {
	for _, capability := range r.RequiredCapabilities {
		if err := needs(capability, true); err != nil {
			return err
		}
	}
	resources := cmp.Or(r.Limits, &pb.ResourceLimits{})
	return cmp.Or(
		needs("user", r.User != ""),
		needs("script", r.Script != nil || len(r.ScriptArgs) > 0),
		needs("records", len(r.Labels) > 0),
		needs("bytes", len(r.CommandBytes) > 0 || len(r.ArgsBytes) > 0 || len(r.CwdBytes) > 0),
		needs("names", r.Name != ""),
		needs("sessions", r.Session != nil),
		needs("terminal", r.Terminal != nil),
		needs("limits.memory", resources.MemoryBytes != nil),
		needs("limits.pids", resources.Pids != nil),
		needs("limits.cpus", resources.Cpus != nil),
		needs("limits.rlimits", len(resources.Rlimits) > 0),
	)
}

func validateArgs(args []string) error {
	total := 0
	for _, arg := range args {
		total += len(arg)
		if err := cmp.Or(withoutNUL(arg, "args"), atMost(len(arg), "args", "max_arg_bytes", limits.MaxArgBytes)); err != nil {
			return err
		}
	}
	return cmp.Or(
		atMost(len(args), "args", "max_args", limits.MaxArgs),
		atMost(total, "args", "max_args_total_bytes", limits.MaxArgsTotalBytes),
	)
}

func validateEnv(env map[string]string) error {
	total := 0
	for name, value := range env {
		size := len(name) + len("=") + len(value)
		total += size
		if err := cmp.Or(
			require(variableForm.MatchString(name), "env", "have names that match "+variableForm.String()),
			require(name != executionVariable, "env", "not set "+executionVariable),
			withoutNUL(value, "env"),
			atMost(size, "env", "max_env_var_bytes", limits.MaxEnvVarBytes),
		); err != nil {
			return err
		}
	}
	return cmp.Or(
		atMost(len(env), "env", "max_env_vars", limits.MaxEnvVars),
		atMost(total, "env", "max_env_total_bytes", limits.MaxEnvTotalBytes),
	)
}

func withoutNUL(text, field string) error {
	return require(!strings.Contains(text, "\x00"), field, "hold no NUL")
}

func shortKey(key, field string) error {
	return require(len(key) <= 128, field, "have 128 bytes at most")
}

func knownValue(value protoreflect.Enum, field string) error {
	return require(value.Descriptor().Values().ByNumber(value.Number()) != nil, field, "be a value of its enum")
}
