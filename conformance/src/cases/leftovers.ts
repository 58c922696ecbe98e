// Checks that finished executions leave no zombies and no open descriptors in the backend. The scripts find the backend
// as their parent, $PPID.
import { AfterExit } from "@guestwire/protocol";
import type { Case, Context } from "../case.ts";
import { lookUntil } from "./support/looking.ts";
import { fourAtATime, GATE, KiB, openGate, READY, repeats, SLEEP, withDeadline } from "./support/programs.ts";
import { start } from "./support/reader.ts";
import { execute } from "./support/ways.ts";

/**
 * Appends the shell's pid to the file "pids", and the names of its stdio pipes to "pipes". Descriptor 3 stands for
 * stdout.
 */
const NOTE = 'echo $$ >> pids; pipes=$(for fd in 0 2 3; do readlink /proc/$$/fd/$fd; done); echo "$pipes" >> pipes';
/**
 * Runs NOTE with a copy of stdout on descriptor 3, because a shell redirects its stdout during command substitution.
 */
const NOTING = `exec 3>&1; ${NOTE}; exec 3>&-`;

/** Prints each process of the file `pids` that is a child of the backend. */
const UNREAPED = `for pid in $(cat pids); do
  read -r _ name state parent _ 2>/dev/null < /proc/$pid/stat && [ "$parent" = $PPID ] && [ $pid != $$ ] && echo "$pid $name $state"
done; :`;

export const leftovers: Case[] = [
  {
    name: "hygiene/no-zombies",
    rules: ["5.11"],
    needs: ["protocol"],
    async run(t) {
      const script = "sleep 0.1 >/dev/null 2>&1 & echo $$ >> pids; echo $! >> pids";
      // Many more would crowd out the records of the cases that run meanwhile.
      await fourAtATime(repeats(t, Math.min(t.limits.maxFinished / 8, 200)), () => t.run(script));
      // Only the backend's own children count. An orphan that another process adopted is not its responsibility.
      await nothingLeft(t, "the reaping of every program and orphan", UNREAPED);
    },
  },
  {
    name: "hygiene/nothing-left-of-any-ending",
    rules: ["5.11", "3.7"],
    needs: ["protocol"],
    async run(t) {
      const family = `${NOTING}; ${SLEEP} & echo $! >> pids`;
      await execute(t, t.sh(NOTING));
      await execute(t, { ...t.sh(`${NOTING}; kill -KILL $$`), stdin: Buffer.alloc(256 * KiB) });
      await execute(t, { ...t.sh(`${family}; echo too much; wait`), maxOutputBytes: 1n });
      await withDeadline(t, (timeoutMs) => execute(t, { ...t.sh(`${family}; ${READY}; wait`), timeoutMs }));
      await execute(t, t.sh(`${NOTING}; ${GATE} & echo $! >> pids`));
      await openGate(t);
      if (t.has("exec")) {
        await execute(t, { ...t.sh(family), afterExit: AfterExit.KILL });
        await (await start(t, { ...t.sh(NOTING), openStdin: true })).finish();
        const cancelled = await start(t, { ...t.sh(`${family}; echo up; wait`), openStdin: true });
        await cancelled.untilText("up\n");
        await t.process.cancel({ id: cancelled.id });
        await cancelled.finish();
      }
      await nothingLeft(t, "the reaping of every program and orphan", UNREAPED);
      const held = `grep ^pipe: pipes > names; ls -l ${await descriptorFolders(t)} 2>/dev/null | grep -F -f names; :`;
      if (await t.run("grep ^pipe: pipes; :")) await nothingLeft(t, "the backend closing the programs' pipes", held);
    },
  },
  {
    name: "hygiene/no-zombies-of-failed-starts",
    rules: ["5.11"],
    needs: ["protocol"],
    exclusive: true,
    async run(t) {
      for (const start of [{ command: `${t.dir}/missing` }, { command: "true", cwd: `${t.dir}/missing` }]) {
        await t.rejects("a start that fails", t.exec(start), "START_FAILED");
      }
      // A child that never ran a program still has the backend's name.
      const zombies = `cat /proc/[0-9]*/stat 2>/dev/null | grep -F "($(cat /proc/$PPID/comm)) Z $PPID "; :`;
      await nothingLeft(t, "the reaping of the processes that could not run their programs", zombies);
    },
  },
  {
    name: "hygiene/no-zombies-while-idle",
    rules: ["5.11"],
    needs: ["protocol"],
    exclusive: true,
    timeoutMs: 60_000,
    async run(t) {
      // A faulty backend may reap orphans only when some program ends. So the orphans end while no program runs, and
      // then a single program does all the checking.
      const orphan =
        "(while kill -0 $$; do sleep 0.02; done; sleep 0.1; echo >> ended) >/dev/null 2>&1 & echo $! >> pids";
      const look = `cat ended | wc -l; tries=$1
        while left=$(${UNREAPED}); [ -n "$left" ] && [ $((tries -= 1)) -gt 0 ]; do sleep 0.1; done; echo "$left"`;
      for (const idleMs of [400, 1600, 5000]) {
        await t.run(`: > pids; : > ended; ${orphan}; ${orphan}`);
        await t.sleep(idleMs);
        const [ended, ...left] = (await t.run(look, String(Math.ceil(t.patience(3000) / 100)))).trim().split("\n");
        // If the orphans outlasted the pause, the attempt proves nothing.
        if (Number(ended) === 2)
          return t.equal("the orphans that ended while no program ran, and are not reaped", left, []);
      }
      t.fail("two orphans", "an end soon after their parent's", "none within 5 s");
    },
  },
  {
    name: "hygiene/no-descriptor-leak",
    rules: ["3.7"],
    needs: ["protocol"],
    exclusive: true,
    timeoutMs: 120_000,
    async run(t) {
      const list = `ls ${await descriptorFolders(t)} 2>/dev/null`;
      const count = async (): Promise<number> => Number(await t.run(`${list} | grep -c '^[0-9]' || :`));
      const kinds: (() => Promise<unknown>)[] = [
        () => t.exec({ command: "cat", stdin: "x" }),
        () => t.rejects("a missing program", t.exec({ command: `${t.dir}/x` }), "START_FAILED"),
        () => t.rejects("a missing directory", t.exec({ command: "cat", cwd: `${t.dir}/x`, stdin: "x" })),
      ];
      if (t.has("exec")) {
        const terminal = t.has("terminal") ? { cols: 80, rows: 24 } : undefined;
        kinds.push(
          async () => (await t.spawn({ command: "true", openStdin: true })).finish(),
          async () => (await t.spawn({ command: "true", terminal })).finish(),
        );
      }
      for (const kind of kinds) await kind();
      const baseline = await count();
      if (baseline === 0) t.unsupported("the backend's descriptors cannot be seen from its programs");
      await fourAtATime(
        repeats(t, 400).flatMap(() => kinds),
        (kind) => kind(),
      );
      // The counting program's own start holds a few descriptors for a moment, so allow a small margin.
      await lookUntil(t, `a return to ${baseline} descriptors`, count, (now) => now <= baseline + 8);
    },
  },
];

/** Waits until a script, which prints what is left, prints nothing. */
async function nothingLeft(t: Context, what: string, script: string): Promise<void> {
  await lookUntil(
    t,
    what,
    () => t.run(script),
    (left) => left === "",
  );
}

/**
 * The /proc folders that list the backend's descriptors. There may be two, as the serving process need not be the
 * programs' parent.
 */
async function descriptorFolders(t: Context): Promise<string> {
  const serving = t.has("stats") ? (await t.system.stats({})).agent?.pid : undefined;
  return `/proc/$PPID/fd ${serving ? `/proc/${serving}/fd` : ""}`;
}
