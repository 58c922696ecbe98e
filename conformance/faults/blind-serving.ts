// Faults in the wire, errors, limits and access. A model chose them from the specification,
// without seeing the cases.
import type { Fault } from "./fault.ts";
import { after, before, importing } from "./harness/edits.ts";

export const blindServing: Fault[] = [
  {
    name: "reads request bodies one at a time, so that half a request holds up every caller",
    rule: "1.9",
    caughtBy: "wire/unfinished-requests",
    edits: [
      importing("server.go", "bytes"),
      importing("server.go", "io"),
      importing("server.go", "sync"),
      before({ file: "server.go", text: "// serve answers calls" }, "var reading sync.Mutex"),
      before(
        { file: "server.go", text: "services.ServeHTTP(w, r)" },
        `reading.Lock()
          body, _ := io.ReadAll(io.LimitReader(r.Body, 2*int64(limits.MaxMessageBytes)))
          reading.Unlock()
          r.Body = io.NopCloser(bytes.NewReader(body))`,
      ),
    ],
  },
  {
    name: "leaves its HTTP server's write timeout at 30 s",
    rule: "1.13",
    caughtBy: "long-calls/half-a-minute",
    edits: [
      after({ file: "server.go", text: "ConnContext: withCallCounter,\n" }, "WriteTimeout: milliseconds(30_000),"),
    ],
  },
  {
    name: "says in an error that a program was never started, once it has been reaped",
    rule: "2.3",
    caughtBy: "errors/started-stays-true",
    edits: [{ file: "execution.go", from: "if e.record.Pid == nil {", to: "if e.tree.leader == 0 {" }],
  },
  {
    name: "names the directory of PATH in which it found a file that may not be run",
    rule: "2.4",
    caughtBy: "errors/keep-the-path-secret",
    edits: [
      { file: "launch.go", from: "failure := unix.ENOENT", to: "var failure error = unix.ENOENT" },
      { file: "launch.go", from: "failure = unix.EACCES", to: 'failure = fmt.Errorf("in %s: %w", directory, err)' },
    ],
  },
  {
    name: "uses up an unknown id before it refuses the Cancel's grace as too long",
    rule: "14.1",
    caughtBy: "limits/grace-of-a-cancel",
    edits: [
      {
        file: "calls.go",
        from: 'atMost(r.GetKillGraceMs(), "kill_grace_ms", "max_kill_grace_ms", limits.MaxKillGraceMs),',
        to: "",
      },
      before(
        { file: "calls.go", text: "grace := e.grace" },
        `if err := atMost(r.GetKillGraceMs(), "kill_grace_ms", "max_kill_grace_ms", limits.MaxKillGraceMs); err != nil {
            return nil, err
          }`,
      ),
    ],
  },
  {
    name: "gains room for one more execution with each Cancel that comes before its start",
    rule: "14.2",
    caughtBy: "limits/max-running",
    edits: [
      { file: "execution.go", from: "running++", to: "" },
      before({ file: "execution.go", text: "e.startedAt = time.Now()" }, "running++"),
    ],
  },
  {
    name: "counts an execution as over at its exit, while its output is still followed",
    rule: "14.2",
    caughtBy: "limits/max-running",
    edits: [
      {
        file: "execution.go",
        from: "running--",
        to: `if !e.exited() {
            running--
          }`,
      },
      after({ file: "reaper.go", text: "e.tree.leader = 0\n" }, "running--"),
    ],
  },
  {
    name: "drops an old record whose survivors have closed their output",
    rule: "14.3",
    caughtBy: "limits/max-finished",
    edits: [
      {
        file: "retention.go",
        from: "return e.record.HasSurvivors ||",
        to: "return e.record.HasSurvivors && !e.outputClosed() ||",
      },
    ],
  },
  {
    name: "does not keep a start failure for a caller that has lost it",
    rule: "14.10",
    caughtBy: "remembering/failures-that-never-arrived",
    edits: [{ file: "retention.go", from: "return !arrived &&", to: "return e.record.Failure == nil && !arrived &&" }],
  },
  {
    name: "checks the token only until one call on the connection has had it",
    rule: "16.1",
    caughtBy: "access/each-call-by-itself",
    edits: [
      importing("server.go", "sync"),
      before({ file: "server.go", text: "// admit checks a call's token" }, "var trusted sync.Map"),
      before(
        { file: "server.go", text: 'if token != "" && !authorized {' },
        `if authorized {
            trusted.Store(callsOnConnection(r.Context()), true)
          }
          _, authorized = trusted.Load(callsOnConnection(r.Context()))`,
      ),
    ],
  },
];
