// Faults in endings, stops and signals. A model chose them from the specification,
// without seeing the cases.
import type { Fault } from "./fault.ts";
import { after, before, importing } from "./harness/edits.ts";

export const blindEnding: Fault[] = [
  {
    name: "takes a program that a signal has paused for one that has ended",
    rule: "5.3",
    caughtBy: "exit/suspension-is-no-exit",
    edits: [{ file: "reaper.go", from: "unix.WNOHANG,", to: "unix.WNOHANG|unix.WUNTRACED," }],
  },
  {
    name: "empties only stdout's pipe before it publishes the exit",
    rule: "5.4",
    caughtBy: "exit/last-words-behind-a-full-window",
    edits: [
      {
        file: "reaper.go",
        from: "e.drainPipes()",
        to: `if stdout := e.pipes[0]; !stdout.closed {
            e.read(stdout, unread(stdout.fd))
          }`,
      },
    ],
  },
  {
    name: "writes a cause into a final record when a Cancel stops its survivors",
    rule: "5.6",
    caughtBy: "children/survivors-of-every-kind",
    edits: [
      after(
        { file: "stop.go", text: "if !e.stopping() && !e.treeGone() {\n" },
        `if e.final() && e.record.Cause == pb.StopCause_STOP_CAUSE_UNSPECIFIED {
            e.record.Cause = cause
          }`,
      ),
    ],
  },
  {
    name: "closes stderr on the children that were left running, after one more read",
    rule: "5.7",
    caughtBy: "children/printing-after-the-end",
    edits: [
      {
        file: "output.go",
        from: "for !hungUp(pipe.fd) {",
        to: "for !hungUp(pipe.fd) && !(e.final() && pipe.stream == pb.OutputStream_OUTPUT_STREAM_STDERR) {",
      },
    ],
  },
  {
    name: "stops reading the children that were left running once they have printed a window",
    rule: "5.7",
    caughtBy: "children/printing-after-the-end",
    edits: [
      {
        file: "output.go",
        from: "return int(limits.WindowBytes)\n",
        to: "return int(limits.WindowBytes) - int(e.log.end()-e.log.own.end())\n",
      },
    ],
  },
  {
    name: "follows stdout to its end, and not stderr",
    rule: "5.8",
    caughtBy: "children/followed-on-each-stream",
    edits: [
      { file: "execution.go", from: "e.exited() && e.outputClosed() })", to: "e.exited() && e.pipes[0].closed })" },
    ],
  },
  {
    name: "stops the rest of the tree at the exit only if something still holds the output open",
    rule: "5.9",
    caughtBy: "children/killed-after-output-has-ended",
    edits: [
      {
        file: "execution.go",
        from: "if e.afterExit == pb.AfterExit_AFTER_EXIT_KILL {",
        to: "if e.afterExit == pb.AfterExit_AFTER_EXIT_KILL && !e.outputClosed() {",
      },
    ],
  },
  {
    name: "looks for survivors only in the program's own session",
    rule: "5.10",
    caughtBy: "children/survivors-of-every-kind",
    edits: [
      importing("reaper.go", "slices"),
      {
        file: "reaper.go",
        from: "len(e.tree.members(table)) > 0",
        to: `slices.ContainsFunc(e.tree.members(table), func(p process) bool {
            return e.stopping() || p.session == e.tree.session
          })`,
      },
    ],
  },
  {
    name: "reaps orphans only while some program is running",
    rule: "5.11",
    caughtBy: "hygiene/no-zombies-while-idle",
    edits: [{ file: "reaper.go", from: "for {\n", to: "for len(programs) > 0 {\n" }],
  },
  {
    name: "gives up after a second on a filter that is still taking its input",
    rule: "5.12",
    caughtBy: "children/filter-cancelled",
    edits: [{ file: "filters.go", from: "case sure:\n\t\t\tgiveUp = time.Now().Add(filterPatience)\n", to: "" }],
  },
  {
    name: "says that a program succeeded when it answers its deadline's SIGTERM with exit code 0",
    rule: "5.13",
    caughtBy: "exit/only-success-succeeds",
    edits: [
      {
        file: "execution.go",
        from: "status == pb.Status_STATUS_EXITED && hasCode",
        to: "status != pb.Status_STATUS_CANCELLED && hasCode",
      },
    ],
  },
  {
    name: "sends a stop's SIGCONT only to the program's process group",
    rule: "6.1",
    caughtBy: "stop/grace-for-children-at-exec-cancel",
    edits: [{ file: "stop.go", from: "e.tree.signal(unix.SIGCONT, true)", to: "e.tree.signal(unix.SIGCONT, false)" }],
  },
  {
    name: "sends SIGKILL to the process group and to those that got SIGTERM, but to no newcomer outside the group",
    rule: "6.1",
    caughtBy: "grace/ends-for-newcomers-too",
    edits: [
      {
        file: "stop.go",
        from: "signalled = append(signalled, e.tree.signal(unix.SIGKILL, true)...)",
        to: `for _, p := range signalled {
            p.signal(unix.SIGKILL)
          }
          signalled = append(signalled, e.tree.signal(unix.SIGKILL, false)...)`,
      },
    ],
  },
  {
    name: "cuts the children's grace short when the program itself has ended",
    rule: "6.1",
    caughtBy: "grace/lasts-while-a-child-lives",
    edits: [
      before(
        { file: "stop.go", text: "signalled := e.tree.signal(unix.SIGTERM, true)" },
        "exitedBefore := e.exited()\nover := func() bool { return e.treeGone() || e.exited() != exitedBefore }",
      ),
      {
        file: "stop.go",
        from: "for !e.treeGone() && time.Now().Before(e.killAt)",
        to: "for !over() && time.Now().Before(e.killAt)",
      },
      { file: "stop.go", from: "return e.treeGone() || e.killAt != killAt", to: "return over() || e.killAt != killAt" },
    ],
  },
  {
    name: "loses a process whose name has a closing parenthesis and a space",
    rule: "6.2",
    caughtBy: "stop/reaches-a-child-with-only-its-parent",
    edits: [{ file: "tree.go", from: "bytes.LastIndexByte(stat, ')')", to: 'bytes.Index(stat, []byte(") "))' }],
  },
  {
    name: "keeps the deadline only while the program's output is open",
    rule: "6.3",
    caughtBy: "timeout/after-output-was-closed",
    edits: [
      before(
        { file: "execution.go", text: "if !e.awaitCommand(deadline) {" },
        `if e.await(deadline, func() bool { return e.stopped || e.exited() || e.outputClosed() }) && e.outputClosed() {
            deadline = context.Background()
          }`,
      ),
    ],
  },
  {
    name: "answers a Cancel of survivors before they are gone",
    rule: "6.4",
    caughtBy: "cancel/gives-survivors-their-grace",
    edits: [{ file: "calls.go", from: "e.await(ctx, e.settled)", to: "e.await(ctx, e.final)" }],
  },
  {
    name: "lets a later Cancel with a shorter grace set the time of SIGKILL, even when that puts it off",
    rule: "6.5",
    caughtBy: "grace/not-renewed-by-cancels",
    edits: [
      after({ file: "execution.go", text: "type execution struct {\n" }, "stopGrace time.Duration"),
      before({ file: "stop.go", text: "go locked(e.endTree)()" }, "e.stopGrace = grace"),
      {
        file: "stop.go",
        from: "killAt.Before(e.killAt) {",
        to: "e.stopping() && (grace < e.stopGrace || killAt.Before(e.killAt)) {\ne.stopGrace = grace",
      },
    ],
  },
  {
    name: "begins the grace again whenever more output passes an Exec's limit",
    rule: "6.5",
    caughtBy: "grace/not-renewed-by-output",
    edits: [
      before(
        { file: "stop.go", text: "} else if cause == pb.StopCause_STOP_CAUSE_CANCEL &&" },
        "} else if e.stopping() && cause == pb.StopCause_STOP_CAUSE_OUTPUT_LIMIT && e.record.Cause == cause {\ne.killAt = killAt",
      ),
    ],
  },
  {
    name: "never sends SIGKILL if the Cancel call ends during the grace",
    rule: "6.6",
    caughtBy: "grace/outlasts-the-cancel-call",
    edits: [
      before(
        { file: "calls.go", text: "return nil, e.callOver()" },
        `if e.stopping() {
            e.killAt = e.killAt.AddDate(1, 0, 0)
          }`,
      ),
    ],
  },
  {
    name: "follows SIGTERM with SIGCONT in a Signal call, as it does in a stop",
    rule: "7.1",
    caughtBy: "signal/is-not-a-stop",
    edits: [
      before(
        { file: "signal.go", text: "if scope == pb.SignalScope_SIGNAL_SCOPE_PROCESS_GROUP ||" },
        `if signal == unix.SIGTERM {
            defer e.send(unix.SIGCONT, scope)
          }`,
      ),
    ],
  },
  {
    name: "sends a signal for the process group to the whole session",
    rule: "7.2",
    caughtBy: "signal/group-is-not-the-session",
    edits: [
      { file: "tree.go", from: "!inGroup(p) && whole &&", to: "!inGroup(p) && (whole || p.session == t.session) &&" },
    ],
  },
  {
    name: "takes the orphans of another execution for its own when one id begins with the other",
    rule: "7.3",
    caughtBy: "stop/deadline-spares-a-similar-id",
    edits: [
      {
        file: "tree.go",
        from: 'slices.Contains(strings.Split(string(environ), "\\x00"), entry)',
        to: "strings.Contains(string(environ), entry)",
      },
    ],
  },
  {
    name: "remembers only the last 64 request ids, however recent the others are",
    rule: "7.4",
    caughtBy: "remembering/signal-among-many",
    edits: [{ file: "signal.go", from: " && time.Since(e.signals[0].at) > milliseconds(limits.IdMemoryMs)", to: "" }],
  },
  {
    name: "answers a repeated signal with not delivered once the first has ended the tree",
    rule: "7.4",
    caughtBy: "signal/repeated-request",
    edits: [
      before(
        { file: "signal.go", text: "for len(e.signals) > leastSignalIDs" },
        `if e.treeGone() {
            return &pb.SignalResponse{}, nil
          }`,
      ),
    ],
  },
  {
    name: "sends no signal while a stop is under way",
    rule: "11.1",
    caughtBy: "grace/input-and-signals-still-arrive",
    edits: [{ file: "signal.go", from: "if e.treeGone() {", to: "if e.treeGone() || e.stopping() {" }],
  },
];
