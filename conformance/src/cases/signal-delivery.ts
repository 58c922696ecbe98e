// Checks exactly which signal a Signal call sends, to which processes, and how many times.
import { AfterExit, LINUX_SIGNALS, SignalScope, Status, StopCause, signalNumber } from "@guestwire/protocol";
import type { Case, Context } from "../case.ts";
import {
  GATE,
  gone,
  IDLE,
  lineIn,
  needProgram,
  openGate,
  range,
  SLEEP,
  stateOf,
  suspended,
} from "./support/programs.ts";
import { start } from "./support/reader.ts";
import { recordOf, signal } from "./support/records.ts";

/** Every named signal that a shell can trap, except SIGCHLD, which it gets anyway. */
const TRAPPABLE = LINUX_SIGNALS.filter((name) => !["SIGKILL", "SIGSTOP", "SIGCHLD"].includes(name));

const named = (value: string) => ({ case: "name", value }) as const;

export const signalDelivery: Case[] = [
  {
    name: "signal/every-name",
    rules: ["7.1"],
    needs: ["protocol"],
    async run(t) {
      const numbers = TRAPPABLE.map((name) => signalNumber(name));
      const listener = await listen(t, numbers);
      for (const [index, name] of TRAPPABLE.entries()) {
        const spelt = [name, name.slice(3), name.toLowerCase(), `Sig${name.slice(3)}`][index % 4] as string;
        await t.process.signal({ id: listener.id, signal: named(spelt) });
        t.equal(`the signals that "${spelt}" sent`, await listener.received(), [signalNumber(name)]);
      }
    },
  },
  {
    name: "signal/harmless-numbers",
    rules: ["7.1"],
    needs: ["protocol"],
    async run(t) {
      const numbers = (["SIGCONT", "SIGTSTP", "SIGTTIN", "SIGTTOU", "SIGURG", "SIGWINCH"] as const).map((name) =>
        signalNumber(name),
      );
      const listener = await listen(t, numbers);
      for (const value of numbers) {
        await t.process.signal({ id: listener.id, signal: { case: "number", value } });
        t.equal(`the signals that number ${value} sent`, await listener.received(), [value]);
      }
    },
  },
  {
    name: "signal/is-not-a-stop",
    rules: ["7.1"],
    needs: ["protocol"],
    async run(t) {
      const reader = await start(t, {
        ...t.sh(`trap "" TERM; echo ready; kill -STOP $$; exec ${SLEEP}`),
        killGraceMs: 0,
      });
      const { id, record } = reader;
      await suspended(t, record.pid ?? 0);
      for (const scope of [SignalScope.PROCESS, SignalScope.PROCESS_GROUP, SignalScope.TREE])
        await t.process.signal({ id, scope });
      await t.sleep(200);
      t.equal("the state of a stopped program that ignores SIGTERM", await stateOf(t, record.pid ?? 0), "T");
      t.like("its record", await recordOf(t, id), { status: Status.RUNNING, cause: StopCause.UNSPECIFIED });
      await t.process.signal({ id, signal: named("KILL"), scope: SignalScope.TREE });
      const wanted = { status: Status.EXITED, cause: StopCause.UNSPECIFIED, exit: signal(9), killed: [] };
      t.like("the final record after SIGKILL to the tree", await reader.finish(), wanted);
    },
  },
  {
    name: "signal/default-scope-is-the-program",
    rules: ["7.2"],
    needs: ["protocol"],
    async run(t) {
      for (const name of ["INT", "TERM", "KILL"]) {
        // A shell makes a background job ignore SIGINT, so this child runs in the foreground.
        const command = t.sh(`sh -c "$1"; :`, `echo $$; ${GATE}; echo alive`);
        const reader = await start(t, command);
        const pid = await reader.untilText("\n");
        await t.process.signal({ id: reader.id, signal: named(name) });
        t.ok(`a child lives on after SIG${name} with no scope`, await t.alive(pid));
        await openGate(t);
        await reader.untilText("alive\n");
      }
    },
  },
  {
    name: "signal/scopes-while-it-runs",
    rules: ["7.2"],
    needs: ["protocol"],
    async run(t) {
      await needProgram(t, "setsid");
      await checkScopes(t, 'setsid sh -c "$1" sh apart &');
    },
  },
  {
    name: "signal/group-is-not-the-session",
    rules: ["7.2"],
    needs: ["protocol"],
    async run(t) {
      await needProgram(t, "bash");
      await checkScopes(t, `bash -c 'set -m; sh -c "$0" sh apart &' "$1"`);
    },
  },
  {
    name: "signal/delivered-after-the-exit",
    rules: ["7.3"],
    needs: ["protocol"],
    async run(t) {
      await needProgram(t, "setsid");
      const apart = `setsid sh -c 'echo $$ > apart; exec ${SLEEP}' & until [ -s apart ]; do sleep 0.02; done`;
      const reader = await start(t, t.sh(apart));
      await reader.until("the exit", () => reader.exit);
      const delivered = async (scope: SignalScope): Promise<boolean> =>
        (await t.process.signal({ id: reader.id, signal: named("CONT"), scope })).delivered;
      t.equal("delivered to the program, while a child holds its output", await delivered(SignalScope.PROCESS), false);
      t.equal("delivered to a group that has no member left", await delivered(SignalScope.PROCESS_GROUP), false);
      t.equal("delivered to the tree, in which a child lives", await delivered(SignalScope.TREE), true);
    },
  },
  {
    name: "signal/group-after-the-end",
    rules: ["7.3", "11.1"],
    needs: ["protocol"],
    async run(t) {
      const reader = await start(t, { ...t.sh(`${SLEEP} >/dev/null 2>&1 & echo $!`), afterExit: AfterExit.LEAVE });
      const { status, exit } = await reader.finish();
      const answer = await t.process.signal({ id: reader.id, scope: SignalScope.PROCESS_GROUP });
      t.like("a signal to the group of a survivor", answer, { delivered: true });
      await gone(t, "the survivor", Number(reader.stdout.toString()));
      t.like("the record", await recordOf(t, reader.id), { status, exit });
    },
  },
  {
    name: "signal/requests-that-look-alike",
    rules: ["7.4"],
    needs: ["protocol"],
    async run(t) {
      const [usr1, usr2] = [signalNumber("SIGUSR1"), signalNumber("SIGUSR2")];
      const [first, second] = [await listen(t, [usr1, usr2]), await listen(t, [usr1, usr2])];
      const long = "r".repeat(127);
      const calls: [what: string, to: Listener, requestId: string, signal: number, arrives: number[]][] = [
        ["a call with no request id", first, "", usr1, [usr1]],
        ["a second call with no request id", first, "", usr1, [usr1]],
        ["a call with a request id", first, `${long}a`, usr1, [usr1]],
        ["that signal, under an id that differs in its last byte", first, `${long}b`, usr1, [usr1]],
        ["that signal, under an id that differs in case", first, `${long}A`, usr1, [usr1]],
        ["the first id again, after others", first, `${long}a`, usr1, []],
        ["the first id with another signal", first, `${long}a`, usr2, []],
        ["the first id for another execution", second, `${long}a`, usr1, [usr1]],
      ];
      for (const [what, to, requestId, value, arrives] of calls) {
        const answer = await t.process.signal({ id: to.id, signal: { case: "number", value }, requestId });
        t.like(`the answer to ${what}`, answer, { delivered: true });
        t.equal(`the signals sent by ${what}`, await to.received(), arrives);
      }
    },
  },
  {
    name: "signal/repeat-of-one-not-delivered",
    rules: ["7.4"],
    needs: ["protocol"],
    async run(t) {
      const request = { id: t.id(), signal: named("CONT"), requestId: "once" };
      await t.process.exec({ ...t.sh(":"), id: request.id });
      for (const what of ["a signal after the end", "its repeat"])
        t.like(what, await t.process.signal(request), { delivered: false });
    },
  },
  {
    name: "signal/racing-repeats",
    rules: ["7.4"],
    needs: ["protocol"],
    async run(t) {
      const reader = await start(t, t.sh(`exec ${SLEEP}`));
      const request = { id: reader.id, scope: SignalScope.TREE, signal: named("KILL"), requestId: "once" };
      const answers = await Promise.all(range(1, 8).map(() => t.process.signal(request)));
      for (const answer of answers) t.like("each of eight calls with one request id", answer, { delivered: true });
    },
  },
  {
    name: "signal/repeat-racing-a-release",
    rules: ["7.4"],
    needs: ["protocol", "records"],
    async run(t) {
      const reader = await start(t, t.sh(`exec ${SLEEP}`));
      const request = { id: reader.id, signal: named("KILL"), requestId: "once" };
      t.like("the first answer", await t.process.signal(request), { delivered: true });
      await reader.finish();
      const repeat = t.process.signal(request);
      const [answer] = await Promise.all([repeat.catch(() => undefined), t.process.release({ id: reader.id })]);
      if (answer) t.like("the answer to the repeat", answer, { delivered: true });
      else await t.rejects("a repeat that came after the Release", repeat, "EXPIRED");
    },
  },
];

interface Listener {
  id: string;
  /** The signals that have arrived since the last call. */
  received(): Promise<number[]>;
}

/** Starts a shell that prints the number of each of these signals that it gets. */
async function listen(t: Context, numbers: number[]): Promise<Listener> {
  // A signal is pending by the time Signal answers, so its trap runs before the shell echoes a line that is sent later.
  // That echoed line marks the end of the signals so far.
  const script = `for number; do trap "echo $number" $number; done; while :; do read line && echo "$line"; done`;
  const reader = await start(t, { ...t.sh(script, ...numbers.map(String)), openStdin: true });
  let asked = 0;
  const received = async (): Promise<number[]> => {
    const from = reader.stdout.length;
    const mark = `mark ${++asked}\n`;
    await t.process.writeInput({ ...reader.owner, data: Buffer.from(mark) });
    return (await reader.untilText(mark)).slice(from).split("\n").slice(0, -2).map(Number);
  };
  await received();
  return { id: reader.id, received };
}

/** `startApart` runs the script `$1` in the background, outside the program's group. */
async function checkScopes(t: Context, startApart: string): Promise<void> {
  // Each process records SIGUSR1, and on SIGUSR2 writes whether it got one. Both signals kill its `sleep`, so stderr is
  // discarded.
  const member = `exec 2>/dev/null; count=0; trap 'count=1' USR1; trap 'echo $count > $1.count' USR2; echo $$ > $1; ${IDLE}`;
  const { id } = await start(t, t.sh(`${startApart}\n sh -c "$1" sh member & exec sh -c "$1" sh leader`, member));
  const wanted = { leader: "1", member: "1", apart: "0" };
  for (const name of Object.keys(wanted)) await lineIn(t, name);
  await t.process.signal({ id, signal: named("USR1"), scope: SignalScope.PROCESS_GROUP });
  await t.process.signal({ id, signal: named("USR2"), scope: SignalScope.TREE });
  for (const [name, count] of Object.entries(wanted))
    t.equal(`the signals to the group that reached "${name}"`, await lineIn(t, `${name}.count`), count);
}
