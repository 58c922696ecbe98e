package guestwire

import (
	"slices"
	"strconv"
	"strings"

	"guestwire.example/guestwire/internal/tables"
)

// A Signal is a Linux signal's number, from 1 to 64, whatever the host's own numbers are.
type Signal int

// The signals that have names. Those from 32 to 64 are real-time signals.
const (
	SIGHUP Signal = iota + 1
	SIGINT
	SIGQUIT
	SIGILL
	SIGTRAP
	SIGABRT
	SIGBUS
	SIGFPE
	SIGKILL
	SIGUSR1
	SIGSEGV
	SIGUSR2
	SIGPIPE
	SIGALRM
	SIGTERM
	SIGSTKFLT
	SIGCHLD
	SIGCONT
	SIGSTOP
	SIGTSTP
	SIGTTIN
	SIGTTOU
	SIGURG
	SIGXCPU
	SIGXFSZ
	SIGVTALRM
	SIGPROF
	SIGWINCH
	SIGIO
	SIGPWR
	SIGSYS

	maxSignal Signal = tables.MaxSignal
)

// ParseSignal parses a signal's name, such as "SIGINT" or "INT" in upper or lower case, or its number.
func ParseSignal(text string) (Signal, error) {
	number, err := strconv.Atoi(text)
	if err != nil {
		number = 1 + slices.Index(tables.SignalNames, "SIG"+strings.TrimPrefix(strings.ToUpper(text), "SIG"))
	}
	if signal := Signal(number); signal.valid() {
		return signal, nil
	}
	return 0, invalid("signal", "is %q: give a name such as SIGINT, or a number from 1 to %d", text, maxSignal)
}

// Name returns the signal's name, such as "SIGKILL", or "" for a real-time signal.
func (s Signal) Name() string {
	if s < SIGHUP || s > SIGSYS {
		return ""
	}
	return tables.SignalNames[s-1]
}

func (s Signal) String() string {
	if name := s.Name(); name != "" {
		return name
	}
	return "signal " + strconv.Itoa(int(s))
}

func (s Signal) valid() bool { return s >= 1 && s <= maxSignal }

// A Scope says which processes get a signal.
type Scope int

const (
	// ScopeProcess is the program alone. After its exit, a signal does nothing.
	ScopeProcess Scope = iota + 1
	// ScopeProcessGroup is the group that the program leads, also after its exit.
	ScopeProcessGroup
	// ScopeTree is everything that the program started, also after its exit.
	ScopeTree
)
