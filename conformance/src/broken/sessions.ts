// Faults in sessions. Most rewrite the text of a line, to imitate a careless way of saving the shell's state.
import type { ExecRequest, OpenSessionRequest, SpawnRequest } from "@guestwire/protocol";
import { type Fault, faultOf } from "./fault.ts";
import type { Replacements } from "./replacing.ts";

type Start = ExecRequest | SpawnRequest;

/** `change` gives the line to run in place of the one that was sent. */
function rewriting(name: string, caughtBy: string, change: (line: string, request: Start) => string): Fault {
  return {
    name,
    caughtBy: `sessions/${caughtBy}`,
    start(request) {
      const { session } = request;
      if (session?.line) session.line = Buffer.from(change(Buffer.from(session.line).toString(), request));
    },
  };
}

const before = (name: string, caughtBy: string, code: string): Fault =>
  rewriting(name, caughtBy, (line) => `${code}\n${line}`);

const forgetting = (name: string, caughtBy: string, when: (request: Start) => unknown): Fault => ({
  name,
  caughtBy: `sessions/${caughtBy}`,
  start(request) {
    if (request.session && when(request)) request.session.background = true;
  },
});

const serving = (name: string, caughtBy: string, methods: Replacements): Fault =>
  faultOf(name, `sessions/${caughtBy}`, methods);

const opening = (name: string, caughtBy: string, fields: (request: OpenSessionRequest) => object): Fault =>
  serving(name, caughtBy, { openSession: (request, real) => real.openSession({ ...request, ...fields(request) }) });

const holds = (text: string) => (request: Start) => Buffer.from(request.session?.line ?? []).includes(text);

export const sessionFaults: Fault[] = [
  before("loses the newlines at the end of a value", "values-of-any-bytes", 'A=$(printf %s "$A")'),
  before("exports every variable", "exported-or-not", "export A B"),
  before(
    "loses a directory whose name holds a newline",
    "a-directory-of-any-name",
    '[ "$(pwd | wc -l)" = 1 ] || cd ..',
  ),
  before("sets PATH afresh for each line", "a-changed-path", "PATH=/usr/bin:/bin"),
  rewriting("puts a line between braces on one line", "lines-of-any-form", (line) => `{ ${line}; }`),
  forgetting("keeps nothing of a line that fails", "after-a-failure", holds("; false")),
  forgetting("takes a Spawn for a background line", "every-way-to-start", (request) => !("stdin" in request)),
  forgetting(
    "keeps nothing of a line on a terminal",
    "on-a-terminal",
    (request) => "terminal" in request && request.terminal,
  ),
  forgetting("keeps nothing until the output has ended", "from-the-exit-on", holds("&")),
  before("leaves its state file open", "each-line-starts-clean", "exec 7< /dev/null"),
  serving("applies a repeated line again", "a-repeat-changes-nothing", {
    async exec(request, real) {
      if (request.session) await real.exec({ ...request, id: "" });
      return real.exec(request);
    },
  }),
  rewriting("stores a line's whole umask at its end", "a-late-line-undoes-nothing", (line) =>
    line.includes("gate") ? `${line}; umask 027` : line,
  ),
  forgetting("keeps nothing of a line with its own env", "env-over-every-kind-of-variable", ({ env }) => env.PLAIN),
  opening("never reads the profile", "login-profile", () => ({ noLogin: true })),
  opening("ignores a session's user", "of-a-user", () => ({ user: "" })),
  opening("makes a relative cwd absolute", "refusals", ({ cwd }) => ({ cwd: cwd.startsWith("/") ? cwd : "" })),
  serving("stops a session's lines when it is closed", "closed-under-a-line", {
    async closeSession(request, real) {
      const { records } = await real.list({ pageSize: 1000 });
      for (const { id, session } of records) if (session === request.name) await real.cancel({ id });
      return real.closeSession(request);
    },
  }),
  serving("looks for the session before the id", "ids-and-closing", {
    async exec(request, real) {
      const { sessions } = await real.listSessions({});
      const closed = request.session && !sessions.some(({ name }) => name === request.session?.name);
      return real.exec(closed ? { ...request, id: "" } : request);
    },
  }),
  serving("opens a session afresh if its shell is named", "opened-by-several", {
    async openSession(request, real) {
      if (request.shell) await real.closeSession({ name: request.name });
      return real.openSession(request);
    },
  }),
  serving("lists sessions by name", "listed", {
    async listSessions(request, real) {
      const answer = await real.listSessions(request);
      answer.sessions.sort((one, other) => one.name.localeCompare(other.name));
      return answer;
    },
  }),
  {
    name: "allows a session more than it says",
    caughtBy: "sessions/max-sessions",
    info({ limits }) {
      if (limits) limits.maxSessions--;
    },
  },
];
