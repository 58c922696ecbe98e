import type { Fault } from "../fault.ts";
import { after, at, before } from "./insertions.ts";

/** Faults against sections 1, 2 and 16 of the specification: the wire, errors and access. */
export const wireAndErrorFaults: Fault[] = [
  {
    name: "has a write timeout of 30 s",
    rule: "1.13",
    caughtBy: "long-calls/half-a-minute",
    edits: [
      after(
        { file: "server.go", from: "server.Protocols.SetUnencryptedHTTP2(true)" },
        "server.WriteTimeout = milliseconds(30_000)",
      ),
    ],
  },
  {
    name: "ignores user",
    rule: "1.12",
    caughtBy: "capabilities/user",
    edits: [after(at.VALIDATE_START, 'r.User = ""')],
  },
  {
    name: "ignores labels in a Spawn",
    rule: "1.12",
    caughtBy: "capabilities/records",
    edits: [after(at.SPAWN, "r.Labels = nil")],
  },
  {
    name: "ignores a terminal of the default size",
    rule: "1.12",
    caughtBy: "capabilities/terminal",
    edits: [
      after(
        at.VALIDATE_START,
        `if r.Terminal != nil && r.Terminal.Cols == nil {
          r.Terminal = nil
        }`,
      ),
    ],
  },
  {
    name: "ignores an empty script",
    rule: "1.12",
    caughtBy: "capabilities/script",
    edits: [
      after(
        at.VALIDATE_START,
        `if len(r.Script) == 0 {
          r.Script = nil
        }`,
      ),
    ],
  },
  {
    name: "ignores cwd_bytes",
    rule: "1.12",
    caughtBy: "capabilities/bytes",
    edits: [after(at.VALIDATE_START, "r.CwdBytes = nil")],
  },
  {
    name: "ignores a name",
    rule: "1.12",
    caughtBy: "capabilities/names",
    edits: [after(at.VALIDATE_START, 'r.Name = ""')],
  },
  {
    name: "ignores a session",
    rule: "1.12",
    caughtBy: "capabilities/sessions",
    edits: [after(at.VALIDATE_START, "r.Session = nil")],
  },
  {
    name: "takes OVERFLOW_TRUNCATE for STOP",
    rule: "1.12",
    caughtBy: "capabilities/truncate",
    edits: [after(at.EXEC, "exec.OnOverflow = 0")],
  },
  {
    name: "ignores Ack.detach",
    rule: "1.12",
    caughtBy: "capabilities/detach",
    edits: [after(at.ACK, "r.Detach = false")],
  },
  {
    name: "ignores or_name",
    rule: "1.12",
    caughtBy: "capabilities/fields-of-other-calls",
    edits: [after(at.GET, "r.OrName = false")],
  },
  {
    name: "refuses empty limits",
    rule: "1.12",
    caughtBy: "capabilities/asking-for-nothing",
    edits: [
      after(
        at.VALIDATE_START,
        `if r.Limits != nil {
          return needs("limits.memory", true)
        }`,
      ),
    ],
  },
  {
    name: "declares records, and does not serve it",
    rule: "1.3",
    caughtBy: "capabilities/methods",
    edits: [
      before(
        { file: "main.go", from: "token, err := readToken(tokenFile)" },
        'capabilities = append(capabilities, "records")',
      ),
    ],
  },
  {
    name: "checks only the last required capability",
    rule: "1.4",
    caughtBy: "capabilities/required",
    edits: [
      after(
        at.VALIDATE_START,
        `if n := len(r.RequiredCapabilities); n > 1 {
          r.RequiredCapabilities = r.RequiredCapabilities[n-1:]
        }`,
      ),
    ],
  },
  {
    name: "keeps a deadline in 32 bits",
    rule: "1.11",
    caughtBy: "wire/long-deadline",
    edits: [
      after(
        { file: "server.go", from: "callsOnConnection(r.Context()).Add(1)" },
        `if r.Header.Get("Connect-Timeout-Ms") == "4294967297" {
          r.Header.Set("Connect-Timeout-Ms", "1")
        }`,
      ),
    ],
  },
  {
    name: "refuses unknown fields in a SpawnRequest",
    rule: "1.5",
    caughtBy: "wire/unknown-field-and-method",
    edits: [
      after(
        at.VALIDATE_START,
        `if len(r.ProtoReflect().GetUnknown()) > 0 {
          return require(false, "start", "have no unknown field")
        }`,
      ),
    ],
  },
  {
    name: "adds the ErrorDetail twice",
    rule: "2.1",
    caughtBy: "errors/rpc-statuses",
    edits: [after({ file: "errors.go", from: "err.AddDetail(packed)" }, "err.AddDetail(packed)")],
  },
  {
    name: "sends ABORTED under the status canceled",
    rule: "2.1",
    caughtBy: "errors/rpc-statuses-of-other-calls",
    edits: [
      before(
        { file: "main.go", from: "token, err := readToken(tokenFile)" },
        "rpcStatus[pb.ErrorCode_ERROR_CODE_ABORTED] = 1",
      ),
    ],
  },
  {
    name: "checks only the beginning of a variable's name",
    rule: "2.2",
    caughtBy: "errors/bad-starts",
    edits: [
      before(
        { file: "validate.go", from: "func validateEnv(env map[string]string) error {" },
        "func init() {\nvariableForm = regexp.MustCompile(`^[A-Za-z_][^=]*$`)\n}",
      ),
    ],
  },
  {
    name: "counts a key's characters",
    rule: "2.2",
    caughtBy: "errors/keys-of-128-bytes",
    edits: [
      after(
        { file: "validate.go", from: "func shortKey(key, field string) error {" },
        'return require(len([]rune(key)) <= 128, field, "be shorter")',
      ),
    ],
  },
  {
    name: "takes an unknown on_overflow for STOP",
    rule: "2.2",
    caughtBy: "errors/unknown-enum-values",
    edits: [
      after(
        at.EXEC,
        `if exec.OnOverflow > 2 {
          exec.OnOverflow = 0
        }`,
      ),
    ],
  },
  {
    name: "leaves the id out of a stream's last error",
    rule: "2.3",
    caughtBy: "errors/name-the-execution",
    edits: [
      after(
        { file: "errors.go", from: "func (e *execution) fail(code pb.ErrorCode, message string) error {" },
        `if code == pb.ErrorCode_ERROR_CODE_ABORTED && !e.barred {
          return failAbout("", 0, code, message)
        }`,
      ),
    ],
  },
  {
    name: "says where it sought a program",
    rule: "2.4",
    caughtBy: "errors/keep-variables-secret",
    edits: [
      before(
        { file: "launch.go", from: "if step == pb.StartStep_START_STEP_CWD {" },
        'message += " in " + r.Env["PATH"]',
      ),
    ],
  },
  {
    name: "quotes an owner key that is too long",
    rule: "2.4",
    caughtBy: "errors/keep-secrets",
    edits: [
      after(
        { file: "validate.go", from: "func shortKey(key, field string) error {" },
        'return require(len(key) <= 128, field, "be shorter than "+key)',
      ),
    ],
  },
  {
    name: "answers a repeat before it checks its form",
    rule: "2.5",
    caughtBy: "errors/order-in-a-start",
    edits: [
      after(
        at.VALIDATE_START,
        `if executions[r.Id] != nil {
          return nil
        }`,
      ),
    ],
  },
  {
    name: "compares tokens in any case",
    rule: "16.1",
    caughtBy: "access/token",
    edits: [before(at.TOKEN_CHECK, "authorized = authorized || strings.EqualFold(given, token)")],
  },
  {
    name: "takes the token under any scheme",
    rule: "16.1",
    caughtBy: "access/each-call-by-itself",
    edits: [before(at.TOKEN_CHECK, "authorized = authorized || given == token")],
  },
  {
    name: "needs no token for Signal",
    rule: "16.1",
    caughtBy: "access/every-method",
    edits: [before(at.TOKEN_CHECK, 'authorized = authorized || strings.HasSuffix(r.URL.Path, "/Signal")')],
  },
  {
    name: "lets a silent connection keep the next one waiting",
    rule: "1.9",
    caughtBy: "wire/unfinished-connections",
    edits: [before({ file: "server.go", from: "err := server.Serve(" }, "limits.MaxConnections = 2")],
  },
  {
    name: "checks for open input before it checks the owner",
    rule: "2.5",
    caughtBy: "errors/order-in-other-calls",
    edits: [
      before(
        { file: "write_input.go", from: "if err := e.admitOwner(ctx, r.OwnerKey, r.OwnerEpoch); err != nil {" },
        `if !e.input.open {
          return nil, e.fail(pb.ErrorCode_ERROR_CODE_INVALID_STATE, "it has no input")
        }`,
      ),
    ],
  },
  {
    name: "says that a start under another instance never started",
    rule: "2.3",
    caughtBy: "errors/say-whether-it-started",
    edits: [
      {
        file: "registry.go",
        from: "failAbout(id, pb.Started_STARTED_UNKNOWN,",
        to: "failAbout(id, pb.Started_STARTED_NO,",
      },
    ],
  },
];
