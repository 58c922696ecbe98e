import type { Fault } from "./fault.ts";
import { before, importing, replacing } from "./harness/edits.ts";

const STOP_BEGINS = { file: "stop.go", text: "e.stopped = true\n" };
const SIGKILL_IS_SENT = {
  file: "stop.go",
  text: "signalled = append(signalled, e.tree.signal(unix.SIGKILL, true)...)",
};
const MEMBER_IS_LISTED = { file: "tree.go", text: "if member && !p.dead {" };

/** The cause of each way to stop, by its name in the cases. */
const CAUSES = {
  "exec-deadline": "TIMEOUT",
  "stream-deadline": "TIMEOUT",
  "exec-cancel": "CANCEL",
  "stream-cancel": "CANCEL",
  "output-limit": "OUTPUT_LIMIT",
  abandonment: "ABANDONED",
};

/** Faults in which processes a stop reaches, and how it treats them. */
export const treeFaults: Fault[] = [
  {
    name: "gives no grace at a deadline of a stream",
    rule: "6.1",
    caughtBy: "stop/grace-for-children-at-stream-deadline",
    edits: [
      before(
        STOP_BEGINS,
        `if e.result == nil && cause == pb.StopCause_STOP_CAUSE_TIMEOUT {
          grace = 0
        }`,
      ),
    ],
  },
  {
    name: "gives no grace at the deadline of an Exec",
    rule: "6.1",
    caughtBy: "stop/grace-for-children-at-exec-deadline",
    edits: [
      before(
        STOP_BEGINS,
        `if e.result != nil && cause == pb.StopCause_STOP_CAUSE_TIMEOUT {
          grace = 0
        }`,
      ),
    ],
  },
  {
    name: "gives no grace to an Exec that is cancelled",
    rule: "6.1",
    caughtBy: "stop/grace-for-children-at-exec-cancel",
    edits: [
      before(
        STOP_BEGINS,
        `if e.result != nil && cause == pb.StopCause_STOP_CAUSE_CANCEL {
          grace = 0
        }`,
      ),
    ],
  },
  {
    name: "gives no grace at an overflow",
    rule: "6.1",
    caughtBy: "stop/grace-for-children-at-output-limit",
    edits: [
      before(
        STOP_BEGINS,
        `if cause == pb.StopCause_STOP_CAUSE_OUTPUT_LIMIT {
          grace = 0
        }`,
      ),
    ],
  },
  {
    name: "gives no grace at an abandonment",
    rule: "6.1",
    caughtBy: "stop/grace-for-children-at-abandonment",
    edits: [
      before(
        STOP_BEGINS,
        `if cause == pb.StopCause_STOP_CAUSE_ABANDONED {
          grace = 0
        }`,
      ),
    ],
  },
  {
    name: "sends SIGCONT to the group alone",
    rule: "6.1",
    caughtBy: "stop/grace-for-children-at-stream-cancel",
    edits: [
      replacing({ file: "stop.go", text: "e.tree.signal(unix.SIGCONT, true)" }, "e.tree.signal(unix.SIGCONT, false)"),
    ],
  },
  ...Object.entries(CAUSES).map(([way, cause]) => ({
    name: `overlooks what was forked in the grace, at ${way.replace("-", " ")}`,
    rule: "6.1",
    caughtBy: `stop/forks-in-the-grace-at-${way}`,
    edits: [
      before(
        SIGKILL_IS_SENT,
        `if e.record.Cause == pb.StopCause_STOP_CAUSE_${cause} && !slices.ContainsFunc(signalled, func(p process) bool { now, ok := readProcess(p.pid); return ok && !now.dead }) {
          e.tree.signal(unix.SIGKILL, false)
          e.record.HasSurvivors = false
          e.tree.mark, e.tree.known = "none", nil
          break
        }`,
      ),
      importing("stop.go", "slices"),
    ],
  })),
  {
    name: "ignores parent links",
    rule: "6.2",
    caughtBy: "stop/reaches-a-child-with-only-its-parent",
    edits: [before(MEMBER_IS_LISTED, "member = p.session == t.session || hasVariable(p.pid, t.mark)")],
  },
  {
    name: "ignores the environment of orphans",
    rule: "6.2",
    caughtBy: "stop/reaches-an-orphan-with-only-its-environment",
    edits: [before(MEMBER_IS_LISTED, "member = inside || p.session == t.session")],
  },
  {
    name: "goes by the group and not the session",
    rule: "6.2",
    caughtBy: "stop/reaches-an-orphan-with-only-its-session",
    edits: [before(MEMBER_IS_LISTED, "member = inside || p.group == t.session || hasVariable(p.pid, t.mark)")],
  },
  {
    name: "skips a process with a parenthesis in its name",
    rule: "6.2",
    caughtBy: "stop/reaches-an-orphan-with-only-its-group",
    edits: [
      before(
        MEMBER_IS_LISTED,
        `if strings.Contains(p.name, ")") {
          member = false
        }`,
      ),
    ],
  },
  {
    name: "takes an id for any that begins with it",
    rule: "6.2",
    caughtBy: "stop/deadline-spares-a-similar-id",
    edits: [
      before(
        MEMBER_IS_LISTED,
        `if environ, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", p.pid)); orphan && bytes.Contains(environ, []byte(t.mark)) {
          member = true
        }`,
      ),
    ],
  },
  {
    name: "compares ids without their case",
    rule: "6.2",
    caughtBy: "stop/spares-other-executions",
    edits: [
      before(
        MEMBER_IS_LISTED,
        `if environ, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", p.pid)); orphan && strings.Contains(strings.ToLower(string(environ)), strings.ToLower(t.mark)+"\\x00") {
          member = true
        }`,
      ),
    ],
  },
  {
    name: "lists no names in killed",
    rule: "6.2",
    caughtBy: "stop/lists-what-it-ended",
    edits: [before({ file: "stop.go", text: "if !listed[p.identity] &&" }, 'p.name = "?"')],
  },
];
