import type { Fault } from "./fault.ts";
import { before, replacing } from "./harness/edits.ts";

const SCOPE_IS_CHOSEN = { file: "signal.go", text: "if scope == pb.SignalScope_SIGNAL_SCOPE_PROCESS_GROUP ||" };

/** Faults in Signal. */
export const signalFaults: Fault[] = [
  {
    name: "knows only the common names",
    rule: "7.1",
    caughtBy: "signal/every-name",
    edits: [
      before(
        { file: "signal.go", text: "return signal, require(signal != 0," },
        `if signal > 20 {
          signal = 0
        }`,
      ),
    ],
  },
  {
    name: "sends SIGCONT for SIGWINCH",
    rule: "7.1",
    caughtBy: "signal/harmless-numbers",
    edits: [
      before(
        SCOPE_IS_CHOSEN,
        `if signal == unix.SIGWINCH {
          signal = unix.SIGCONT
        }`,
      ),
    ],
  },
  {
    name: "follows SIGTERM with SIGCONT",
    rule: "7.1",
    caughtBy: "signal/is-not-a-stop",
    edits: [
      before(
        SCOPE_IS_CHOSEN,
        `if signal == unix.SIGTERM {
          defer e.tree.signal(unix.SIGCONT, true)
        }`,
      ),
    ],
  },
  {
    name: "signals the group by default",
    rule: "7.2",
    caughtBy: "signal/default-scope-is-the-program",
    edits: [
      before(
        SCOPE_IS_CHOSEN,
        `if scope == pb.SignalScope_SIGNAL_SCOPE_UNSPECIFIED && !e.exited() {
          scope = pb.SignalScope_SIGNAL_SCOPE_PROCESS_GROUP
        }`,
      ),
    ],
  },
  {
    name: "takes the tree for the group while the program runs",
    rule: "7.2",
    caughtBy: "signal/scopes-while-it-runs",
    edits: [
      before(
        SCOPE_IS_CHOSEN,
        `if scope == pb.SignalScope_SIGNAL_SCOPE_TREE && !e.exited() {
          scope = pb.SignalScope_SIGNAL_SCOPE_PROCESS_GROUP
        }`,
      ),
    ],
  },
  {
    name: "signals the session for the group",
    rule: "7.2",
    caughtBy: "signal/group-is-not-the-session",
    edits: [
      replacing(
        { file: "tree.go", text: "!inGroup(p) && whole && p.signal(signal)" },
        "!inGroup(p) && (whole || p.session == t.session) && p.signal(signal)",
      ),
    ],
  },
  {
    name: "says delivered while the execution is active",
    rule: "7.3",
    caughtBy: "signal/delivered-after-the-exit",
    edits: [
      before(
        SCOPE_IS_CHOSEN,
        `if !e.final() && e.exited() && scope == pb.SignalScope_SIGNAL_SCOPE_PROCESS {
          return true
        }`,
      ),
    ],
  },
  {
    name: "signals no group after the end",
    rule: "7.3",
    caughtBy: "signal/group-after-the-end",
    edits: [
      before(
        SCOPE_IS_CHOSEN,
        `if e.final() && scope == pb.SignalScope_SIGNAL_SCOPE_PROCESS_GROUP {
          return false
        }`,
      ),
    ],
  },
  {
    name: "remembers only the last request id",
    rule: "7.4",
    caughtBy: "signal/requests-that-look-alike",
    edits: [
      before(
        { file: "signal.go", text: "index := slices.IndexFunc(" },
        `if len(e.signals) > 1 {
          e.signals = e.signals[len(e.signals)-1:]
        }`,
      ),
    ],
  },
  {
    name: "says delivered for every repeat",
    rule: "7.4",
    caughtBy: "signal/repeat-of-one-not-delivered",
    edits: [
      before(
        { file: "signal.go", text: "if index < 0 {" },
        `if index >= 0 {
          e.signals[index].delivered = true
        }`,
      ),
    ],
  },
];
