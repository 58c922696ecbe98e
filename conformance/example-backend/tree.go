// This file finds the processes of an execution in /proc, as TREE_TRACKING_PROC describes, and signals them.
// Rules: 6.2, 7.3. It looks only at descendants of the backend, so no other process can get a signal.

package main

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// identity tells a process from a later one with the same pid.
type identity struct{ pid, startTime int }

type process struct {
	identity
	name                   string
	parent, group, session int
	dead                   bool
	ignoresInterrupt       bool
}

type tree struct {
	leader  int               // The program's pid, until it is reaped.
	session int               // The number of its session and group, until that may belong to another.
	mark    string            // The entry that is in its environment.
	known   map[identity]bool // The members at the last look. They stay members when their parents die.
}

// members gives the living processes of the tree, parents before their children.
func (t *tree) members(children map[int][]process) (found []process) {
	known, sessionInUse := map[identity]bool{}, false
	var visit func(parent int, inside bool)
	visit = func(parent int, inside bool) {
		for _, p := range children[parent] {
			if p.pid == t.session && t.leader == 0 {
				t.session = -1 // The number has been reused.
			}
			sessionInUse = sessionInUse || p.session == t.session
			orphan := parent == os.Getpid() && programs[p.pid] == nil
			member := inside || p.session == t.session || t.known[p.identity] || orphan && hasVariable(p.pid, t.mark)
			if member && !p.dead {
				found, known[p.identity] = append(found, p), true
			}
			visit(p.pid, member)
		}
	}
	visit(os.Getpid(), false)
	if t.known = known; !sessionInUse {
		t.session = -1
	}
	return found
}

// signal sends a signal to the program's group, and to the rest of the tree if whole is set. It gives those that got it.
func (t *tree) signal(signal unix.Signal, whole bool) (reached []process) {
	members := t.members(readProcessTable())
	inGroup := func(p process) bool { return p.group == t.session }
	// The kernel signals a group in one step, which a process cannot escape by forking.
	groupReached := slices.ContainsFunc(members, inGroup) && unix.Kill(-t.session, signal) == nil
	for _, p := range members {
		if inGroup(p) && groupReached || !inGroup(p) && whole && p.signal(signal) {
			reached = append(reached, p)
		}
	}
	return reached
}

func (p process) signal(signal unix.Signal) bool {
	handle, _ := os.FindProcess(p.pid) // This is a pidfd, which stays with one process.
	defer handle.Release()
	now, exists := readProcess(p.pid)
	return exists && now.identity == p.identity && handle.Signal(signal) == nil
}

// readProcessTable gives every process, under its parent's pid. A process may fork and exit between the listing and
// the look at it, so the listing is repeated, a few times at most, until it has nothing new.
func readProcessTable() map[int][]process {
	all := map[int]process{}
	for round, grown := 0, true; grown && round < 8; round++ {
		grown = false
		entries, _ := os.ReadDir("/proc")
		for _, entry := range entries {
			pid, err := strconv.Atoi(entry.Name())
			if _, seen := all[pid]; err == nil && !seen {
				all[pid], _ = readProcess(pid)
				grown = true
			}
		}
	}
	children := map[int][]process{}
	for _, pid := range slices.Sorted(maps.Keys(all)) {
		p := all[pid]
		if p.parent != 0 && all[p.parent].pid == 0 {
			p, _ = readProcess(pid) // Its parent has died meanwhile, so it has a new one.
		}
		children[p.parent] = append(children[p.parent], p)
	}
	return children
}

func readProcess(pid int) (p process, exists bool) {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	// The name is in parentheses, and may itself hold parentheses and spaces.
	nameStart, nameEnd := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')')
	if nameEnd < 0 {
		return process{}, false
	}
	fields := strings.Fields(string(stat[nameEnd+1:]))
	field := func(number int) int { // By its number in proc_pid_stat(5).
		value, _ := strconv.Atoi(fields[number-3])
		return value
	}
	return process{
		identity:         identity{pid, field(22)},
		name:             validText(string(stat[nameStart+1 : nameEnd])),
		parent:           field(4),
		group:            field(5),
		session:          field(6),
		dead:             fields[0] == "Z" && field(20) <= 1, // Other threads can outlive the first.
		ignoresInterrupt: field(33)&(1<<(unix.SIGINT-1)) != 0,
	}, true
}

// hasVariable looks for an entry in a process's environment. In the middle of an exec, that and the command line are
// both empty for a moment.
func hasVariable(pid int, entry string) bool {
	for range 100 {
		before, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		environ, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
		after, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		if p, _ := readProcess(pid); err != nil || p.dead || len(environ) > 0 || len(before) > 0 && bytes.Equal(before, after) {
			return slices.Contains(strings.Split(string(environ), "\x00"), entry)
		}
		time.Sleep(time.Millisecond)
	}
	return false
}
