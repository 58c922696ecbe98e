// Checks that every cause of a stop treats the process tree alike: SIGTERM for all, a grace period, and then SIGKILL. A
// backend often has separate code for a deadline and for Cancel, or for Exec and for Spawn, so these cases stop the
// same two trees in every possible way.
import { type Execution, Status, StopCause } from "@guestwire/protocol";
import type { Command } from "../backend/backend.ts";
import type { Case, Context } from "../case.ts";
import {
  GATE,
  IDLE,
  KiB,
  lineIn,
  longGrace,
  meanwhile,
  needProgram,
  openGate,
  SLEEP,
  withDeadline,
} from "./support/programs.ts";
import { follow, type Reader, start } from "./support/reader.ts";
import { signal } from "./support/records.ts";

interface Stopped {
  record?: Execution;
  stdout: Uint8Array;
  stderr: Uint8Array;
}

interface WayToStop {
  name: string;
  rule: string;
  ending: { status: Status; cause: StopCause };
  /** Starts the command, has it stopped once it has written the file `ready`, and returns when the stop is over. */
  run(t: Context, command: Command): Promise<Stopped>;
}

const TIMED_OUT = { status: Status.TIMED_OUT, cause: StopCause.TIMEOUT };
const CANCELLED = { status: Status.CANCELLED, cause: StopCause.CANCEL };
const OUTPUT_LIMIT_BYTES = 1000;

const WAYS: WayToStop[] = [
  {
    name: "exec-deadline",
    rule: "6.3",
    ending: TIMED_OUT,
    run: (t, command) => withDeadline(t, (timeoutMs) => t.process.exec({ ...command, id: t.id(), timeoutMs })),
  },
  {
    name: "stream-deadline",
    rule: "6.3",
    ending: TIMED_OUT,
    run: (t, command) => withDeadline(t, async (timeoutMs) => readToEnd(await start(t, { ...command, timeoutMs }))),
  },
  {
    name: "exec-cancel",
    rule: "6.4",
    ending: CANCELLED,
    async run(t, command) {
      const id = t.id();
      const answer = meanwhile(t.process.exec({ ...command, id }));
      await lineIn(t, "ready");
      await t.process.cancel({ id, noWait: true });
      return answer;
    },
  },
  {
    name: "stream-cancel",
    rule: "6.4",
    ending: CANCELLED,
    async run(t, command) {
      const reader = await start(t, command);
      await lineIn(t, "ready");
      const { record } = await t.process.cancel({ id: reader.id });
      return { ...(await readToEnd(reader)), record };
    },
  },
  {
    name: "output-limit",
    rule: "8.13",
    ending: { status: Status.CANCELLED, cause: StopCause.OUTPUT_LIMIT },
    async run(t, { command, args = [], ...fields }) {
      const overflowing = t.sh(`{ ${GATE}; printf %${OUTPUT_LIMIT_BYTES + 1}s x; } & exec "$@"`, command, ...args);
      const request = { ...fields, ...overflowing, id: t.id(), maxOutputBytes: BigInt(OUTPUT_LIMIT_BYTES) };
      const answer = meanwhile(t.process.exec(request));
      await lineIn(t, "ready");
      await openGate(t);
      return answer;
    },
  },
  {
    name: "abandonment",
    rule: "10.8",
    ending: { status: Status.CANCELLED, cause: StopCause.ABANDONED },
    async run(t, command) {
      const owner = await start(t, { ...command, abandonAfterMs: 0, retainBytes: BigInt(64 * KiB) });
      const observer = await follow(t, owner.id);
      await lineIn(t, "ready");
      owner.close();
      return readToEnd(observer);
    },
  },
];

/** The program dies at SIGTERM. Of its two children, `member` is in its group, and `apart` has left its session. */
const CHILDREN = ["member", "apart"];
const START_CHILDREN = `: > member; : > apart; sh -c "$1" sh member & setsid sh -c "$1" sh apart &
  until [ -s member ] && [ -s apart ]; do sleep 0.02; done`;
const BECOME_READY = `echo yes > ready; exec ${SLEEP}`;

/** A child whose SIGTERM handler takes longer than a backend waits for children's output after an exit. */
const TIDY_CHILD = `trap 'trap "" TERM; sleep 0.3; echo > $1.tidied; echo "$1 out"; echo "$1 error" >&2; exit' TERM
  echo $$ > $1; ${IDLE}`;

/**
 * A child that, on SIGTERM, forks two processes that ignore the signal, and exits. They hold no pipe that would reveal
 * them.
 */
const FORKING_CHILD = `exec >/dev/null 2>&1
  trap 'trap "" TERM; ${SLEEP} & echo $! >> late; setsid ${SLEEP} & echo $! >> late; sleep 0.1; exit' TERM
  echo $$ > $1; ${IDLE}`;

export const stopCauses: Case[] = WAYS.flatMap((way): Case[] => [
  {
    name: `stop/grace-for-children-at-${way.name}`,
    rules: ["6.1", "6.2", way.rule],
    needs: ["protocol"],
    run: (t) => childrenGetTheGrace(t, way),
  },
  {
    name: `stop/forks-in-the-grace-at-${way.name}`,
    rules: ["6.1", "6.2", way.rule],
    needs: ["protocol"],
    run: (t) => lateChildrenAreKilled(t, way),
  },
]);

async function childrenGetTheGrace(t: Context, way: WayToStop): Promise<void> {
  await needProgram(t, "setsid");
  const script = `${START_CHILDREN}; kill -STOP $!; ${BECOME_READY}`;
  const stopping = way.run(t, { ...t.sh(script, TIDY_CHILD), killGraceMs: longGrace(t) });
  const what = "the end of a stop in which every process exits at SIGTERM, one of them only after SIGCONT";
  const { record, stdout, stderr } = await t.within(what, stopping, 20_000);
  t.equal("the children that had time to tidy up", await t.run("echo *.tidied"), "apart.tidied member.tidied\n");
  t.like("the record", record, { ...way.ending, exit: signal(15), survivors: [], hasSurvivors: false });
  const killed = record?.killed.map(({ pid }) => pid) ?? [];
  t.ok("killed lists no process twice", new Set(killed).size === killed.length, killed);
  t.ok(`killed lists the program, ${record?.pid}`, killed.includes(record?.pid ?? 0), killed);
  for (const name of CHILDREN) {
    const pid = Number(await lineIn(t, name));
    t.ok(`killed lists the child "${name}", ${pid}`, killed.includes(pid), killed);
    if (way.ending.cause === StopCause.OUTPUT_LIMIT) continue;
    t.match("stdout, with what was printed in the grace", stdout, new RegExp(`${name} out\n`));
    t.match("stderr, with what was printed in the grace", stderr, new RegExp(`${name} error\n`));
  }
}

async function lateChildrenAreKilled(t: Context, way: WayToStop): Promise<void> {
  await needProgram(t, "setsid");
  const command = t.sh(`: > late; ${START_CHILDREN}; ${BECOME_READY}`, FORKING_CHILD);
  const stopping = way.run(t, { ...command, killGraceMs: Math.min(t.patience(300), longGrace(t)) });
  const { record } = await t.within("the end of the stop", stopping, 20_000);
  const living = await t.run(
    `for pid in $(cat member apart late); do grep -qs '^State:.[^ZX]' /proc/$pid/status && echo $pid; done; :`,
  );
  t.equal("the processes that outlived the stop, of those forked before and in its grace", living, "");
  t.like("the record", record, { ...way.ending, survivors: [], hasSurvivors: false });
}

async function readToEnd(reader: Reader): Promise<Stopped> {
  const record = await reader.finish();
  return { record, stdout: reader.stdout, stderr: reader.stderr };
}
