package guestwire

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

// AfterExit says what becomes of children that outlive the program.
type AfterExit int

const (
	// AfterExitLeave lets the children run on. The output ends soon after the exit, once no child is still filtering
	// it.
	AfterExitLeave AfterExit = iota + 1
	// AfterExitFollow keeps reading the output until the last child has closed it.
	AfterExitFollow
	// AfterExitKill stops the children.
	AfterExitKill
)

// Limits restricts the resources of a program and all its descendants. A zero field sets no limit. If the guest cannot
// enforce a limit, the start fails with [ErrUnsupported].
type Limits struct {
	MemoryBytes uint64
	// Pids counts processes and threads.
	Pids uint32
	// CPUs is CPU time, in cores.
	CPUs float64
	// Rlimits holds per-process limits, keyed by the lower-case name after RLIMIT_, such as "nofile".
	Rlimits map[string]Rlimit
}

// An Rlimit holds a soft and a hard limit, each a number or Unlimited.
type Rlimit struct{ Soft, Hard uint64 }

// Unlimited is the value of an [Rlimit] that sets no limit.
const Unlimited uint64 = math.MaxUint64

// request builds the fields that every kind of start shares. An older backend would silently drop the fields that it
// does not know, so the request lists every capability that it relies on, and such a backend refuses it instead.
func (c *Cmd) request() (*pb.SpawnRequest, error) {
	env, err := wireEnv(c.Env)
	if err != nil {
		return nil, err
	}
	request := &pb.SpawnRequest{
		Env:          env,
		User:         c.User,
		Name:         c.Name,
		Script:       c.Script,
		ScriptArgs:   c.ScriptArgs,
		Labels:       maps.Clone(c.Labels),
		KillGraceMs:  wireMs(c.KillGrace),
		AfterExit:    pb.AfterExit(c.AfterExit),
		MergeStderr:  c.MergeStderr,
		NeverAbandon: c.AbandonAfter == Forever,
		Limits:       c.Limits.request(),
		GeneratedId:  c.ID == "" || c.GeneratedID,
		WillConfirm:  !c.Detached && c.vm.channel.has("confirm"),
		ShellText:    c.ShellText,
		NoTimeout:    c.Timeout == Forever,
	}
	if !request.NoTimeout {
		request.TimeoutMs = wireMs(c.Timeout)
	}
	if !request.NeverAbandon {
		request.AbandonAfterMs = wireMs(c.AbandonAfter)
	}
	request.Cwd, request.CwdBytes = textOrBytes(c.Dir)
	if len(c.Args) > 0 {
		request.Command, request.CommandBytes = textOrBytes(c.Args[0])
		request.Args = slices.Clone(c.Args[1:])
	}
	if slices.ContainsFunc(request.Args, func(arg string) bool { return !utf8.ValidString(arg) }) {
		for _, arg := range request.Args {
			request.ArgsBytes = append(request.ArgsBytes, []byte(arg))
		}
		request.Args = nil
	}
	if c.Session != "" {
		err = cmp.Or(c.vm.channel.need("sessions"), c.moveIntoSession(request))
	} else if c.Background {
		err = invalid("Background", "needs a Session")
	}
	if err == nil && c.Name != "" {
		err = c.vm.channel.need("names")
	}
	if err != nil {
		return nil, err
	}
	need := func(capability string, needed bool) {
		if needed {
			request.RequiredCapabilities = append(request.RequiredCapabilities, capability)
		}
	}
	need("bytes", request.CommandBytes != nil || request.ArgsBytes != nil || request.CwdBytes != nil)
	need("names", c.Name != "")
	need("sessions", c.Session != "")
	need("script", c.Script != nil)
	need("user", c.User != "")
	need("records", len(c.Labels) > 0)
	need("detach", c.Detached)
	need("truncate", c.Truncate)
	need("limits.memory", c.Limits.MemoryBytes != 0)
	need("limits.pids", c.Limits.Pids != 0)
	need("limits.cpus", c.Limits.CPUs != 0)
	need("limits.rlimits", len(c.Limits.Rlimits) > 0)
	return request, nil
}

func (c *Cmd) execRequest() (*pb.ExecRequest, error) {
	common, err := c.request()
	if err != nil {
		return nil, err
	}
	request := &pb.ExecRequest{
		Command:              common.Command,
		CommandBytes:         common.CommandBytes,
		Args:                 common.Args,
		ArgsBytes:            common.ArgsBytes,
		Cwd:                  common.Cwd,
		CwdBytes:             common.CwdBytes,
		Env:                  common.Env,
		User:                 common.User,
		Name:                 common.Name,
		Session:              common.Session,
		Script:               common.Script,
		ScriptArgs:           common.ScriptArgs,
		RequiredCapabilities: common.RequiredCapabilities,
		Labels:               common.Labels,
		TimeoutMs:            common.TimeoutMs,
		KillGraceMs:          common.KillGraceMs,
		AfterExit:            common.AfterExit,
		MergeStderr:          common.MergeStderr,
		Limits:               common.Limits,
		AbandonAfterMs:       common.AbandonAfterMs,
		NeverAbandon:         common.NeverAbandon,
		GeneratedId:          common.GeneratedId,
		WillConfirm:          common.WillConfirm,
		ShellText:            common.ShellText,
		NoTimeout:            common.NoTimeout,
		MaxOutputBytes:       unless(0, uint64(c.MaxOutputBytes)),
	}
	if request.NoTimeout {
		// An older backend ignores no_timeout, so also ask for the longest timeout that it allows.
		request.TimeoutMs = wireMs(reported(c.vm.channel.limits().GetMaxTimeoutMs(), maxTimeout))
	}
	if c.Truncate {
		request.OnOverflow = pb.Overflow_OVERFLOW_TRUNCATE
	}
	return request, nil
}

func (l Limits) request() *pb.ResourceLimits {
	if l.MemoryBytes == 0 && l.Pids == 0 && l.CPUs == 0 && len(l.Rlimits) == 0 {
		return nil
	}
	rlimits := map[string]*pb.Rlimit{}
	for name, limit := range l.Rlimits {
		rlimits[name] = &pb.Rlimit{Soft: unless(Unlimited, limit.Soft), Hard: unless(Unlimited, limit.Hard)}
	}
	return &pb.ResourceLimits{MemoryBytes: unless(0, l.MemoryBytes), Pids: unless(0, l.Pids), Cpus: unless(0, l.CPUs), Rlimits: rlimits}
}

// unless returns a pointer to value for an optional field, or nil if value equals absent.
func unless[T comparable](absent, value T) *T {
	if value == absent {
		return nil
	}
	return &value
}

// wireEnv converts "NAME=value" pairs to a map. As in os/exec, the last value of a name wins.
func wireEnv(pairs []string) (map[string]string, error) {
	env := make(map[string]string, len(pairs))
	for index, pair := range pairs {
		name, value, found := strings.Cut(pair, "=")
		if !found || !utf8.ValidString(pair) {
			// The entry may be a secret, so the message gives only its index.
			return nil, invalid("Env", "has an entry at index %d that is not NAME=value in UTF-8", index)
		}
		env[name] = value
	}
	return env, nil
}

// textOrBytes returns a name as a string if it is valid UTF-8, and otherwise as bytes, for a request's pair of fields.
func textOrBytes(name string) (string, []byte) {
	if utf8.ValidString(name) {
		return name, nil
	}
	return "", []byte(name)
}
