// Builds the context `t` of one case. ../case.ts documents its members.
import { setTimeout } from "node:timers/promises";
import type { LimitValues } from "@guestwire/protocol";
import { lacking, type ProtocolSession, type Session } from "../backend/adapter.ts";
import { Untestable } from "../backend/backend.ts";
import type { Context } from "../case.ts";
import type { Journal } from "../journal/journal.ts";
import { startRelay } from "../relay/index.ts";
import { shellQuote } from "../shell-quote.ts";
import { between, bytes, equal, fail, like, match, ok, rejects, show } from "./assertions.ts";
import { SCRATCH_GUARD, shell, succeed } from "./scratch.ts";
import { inToolTerms } from "./tool-terms.ts";
import { within } from "./waiting.ts";

const WAIT_MS = 10_000;
const MAX_POLL_MS = 200;
// Prints "yes" if process $1 exists and is not a zombie. The state is read after the last ") " of the stat line,
// because the process's name comes before it and may contain any character.
const ALIVE = `read -r stat 2>/dev/null < "/proc/$1/stat" && case \${stat##*) } in [ZX]*) ;; *) echo yes ;; esac; :`;

export interface ContextParts {
  session: Session;
  offers: ReadonlySet<string>;
  dir: string;
  patience: number;
  signal: AbortSignal;
  journal: Journal;
  defer(cleanUp: () => unknown): void;
}

export function createContext({ session, offers, dir, patience, signal, defer, journal }: ContextParts): Context {
  const protocol = (): ProtocolSession => {
    if (!session.protocol) throw lacking("protocol");
    return session.protocol;
  };
  const t: Context = {
    ...session.backend,
    ...{ between, bytes, fail, match, ok, rejects },
    equal: (what, actual, wanted) => equal(what, actual, inToolTerms(wanted, offers)),
    like: (what, actual, wanted) => like(what, actual, inToolTerms(wanted, offers)),
    dir,
    signal,
    defer,
    journal,
    sh: (script, ...args) =>
      offers.has("cwd")
        ? { ...shell(`${SCRATCH_GUARD}${script}`, ...args), cwd: dir }
        : shell(`cd ${shellQuote(dir)} || exit 125; ${script}`, ...args),
    async run(script, ...args) {
      const { stdout } = await journal.auxiliary(() => succeed(t, show(script), t.sh(script, ...args)));
      return String(stdout);
    },
    alive: async (pid) => (await t.run(ALIVE, String(pid).trim())) !== "",
    has: (need) => offers.has(need),
    unsupported(reason) {
      throw new Untestable(reason);
    },
    patience: (ms) => Math.round(ms * patience),
    sleep: (ms) => setTimeout(ms, undefined, { signal }),
    within: (what, promise, ms = WAIT_MS) => within(what, promise, t.patience(ms), signal, () => journal.lastSeen()),
    async until(what, probe, ms = WAIT_MS) {
      const deadline = performance.now() + t.patience(ms);
      for (let pause = 10; ; pause = Math.min(pause * 2, MAX_POLL_MS)) {
        // Checked before the probe, so that a slow probe is always followed by one more try.
        const late = performance.now() > deadline;
        const found = await probe();
        if (found) return found;
        if (late) fail(what, `it within ${t.patience(ms)} ms`, `not yet; ${journal.lastAnswer()}`);
        await t.sleep(pause);
      }
    },
    get own() {
      return protocol().connection;
    },
    get process() {
      return protocol().connection.process;
    },
    get system() {
      return protocol().connection.system;
    },
    get info() {
      return protocol().info;
    },
    get limits() {
      const limits = t.info.limits ?? fail("Info", "limits", "none");
      const numbers = Object.entries(limits).filter(([name]) => !name.startsWith("$"));
      return Object.fromEntries(numbers.map(([name, value]) => [name, Number(value)])) as LimitValues;
    },
    get wire() {
      return protocol().wire;
    },
    get target() {
      return protocol().target;
    },
    get token() {
      return protocol().token;
    },
    id: (existing) => protocol().id(existing),
    connect: (options) => protocol().connect(options),
    async relay() {
      const relay = await startRelay(t.target);
      defer(() => relay.close());
      return relay;
    },
  };
  return t;
}
