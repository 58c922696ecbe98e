// A census counts what the agent, its keeper, the client and the gateway hold while no job runs. The soak takes one
// after its warm-up, as the baseline, and one at its end. A figure that has grown by more than its allowance is a leak.
import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { signalPid } from "@guestwire/testing";
import { GUEST } from "./gateway.ts";
import type { Rig } from "./rig.ts";

const MiB = 1024 * 1024;
const PROBE_WAIT_MS = 60_000;

/** How far each figure may end above its baseline. Memory grows as code is compiled and pools fill, but no count may. */
const ALLOWANCES = {
  descriptors: 0,
  /** Children of the keeper, which adopts every process that a program leaves behind. */
  processes: 0,
  zombies: 0,
  cgroups: 0,
  scripts: 0,
  records: 0,
  sessions: 0,
  uploads: 0,
  "budget bytes": 0,
  /** The memfd that holds output and state. The agent keeps its tables there, and up to 8 MiB of free pages for reuse. */
  "shared bytes": 16 * MiB,
  /** The keeper's own memory. Its tables stay as large as the busiest moment made them. */
  "private bytes": MiB,
  "heap bytes": 6 * MiB,
  "buffer bytes": 16 * MiB,
  // The C library keeps much of the memory that was freed, so this only catches a large leak outside the heap.
  "resident bytes": 192 * MiB,
};

type Figure = keyof typeof ALLOWANCES;
type Figures = Partial<Record<Figure, number>>;
export type Census = Record<"agent" | "keeper" | "client" | "gateway", Figures>;

/**
 * A script that prints figures from /proc. The agent runs it, so that it works in a guest too. The script's parent is the
 * keeper, and $1 is the serving process. Its own pipes are among the descriptors, but equally so in every census.
 */
const SURVEY = `read go; ls /proc/$1/fd | wc -l; ls /proc/$PPID/fd | wc -l; ls /dev/shm | grep -c guestwire-script-
find /sys/fs/cgroup -name 'execution-*' 2>/dev/null | wc -l
for fd in /proc/$PPID/fd/*; do case $(readlink $fd) in /memfd:*) stat -L -c %b $fd; break ;; esac; done
grep RssAnon /proc/$PPID/status | tr -dc 0-9; echo; echo $PPID $$; cat /proc/[0-9]*/stat 2>/dev/null; :`;

export async function takeCensus(rig: Rig): Promise<Census> {
  const { direct, gateway } = rig;
  // A connection that was cut is made again only when a call needs it. These calls give every census the same connections.
  for (const { vm } of rig.paths) await vm.refreshInfo();
  await rig.bareFiles.batch({});
  await gateway.call("GET", `/v1/guests/${GUEST}/health`);
  gateway.closeConnections();
  const { agent } = await direct.stats();
  const args = ["-c", SURVEY, "sh", String(agent.pid)];
  const survey = await direct.exec({ command: "/bin/sh", args, stdin: "\n", maxOutputBytes: 8 * MiB });
  await direct.executions.release(survey.record.id);
  const lines = Buffer.from(survey.stdout).toString().split("\n");
  const [descriptors, keeperDescriptors, scripts, cgroups, sharedBlocks, keeperKiB, pids = "", ...table] = lines;
  const [keeper, surveyor] = pids.split(" ");
  const children = table
    .map((line) => /^(\d+) .*\) (\S) (\d+) /.exec(line) ?? [])
    .filter(([, pid, , parent]) => parent === keeper && pid !== surveyor && Number(pid) !== agent.pid);
  return {
    agent: {
      descriptors: Number(descriptors),
      // Outside a guest, cgroups and scripts would include those of other agents on the machine.
      ...(rig.options.vm ? { cgroups: Number(cgroups), scripts: Number(scripts) } : await probe(rig, agent.pid)),
      records: agent.running + agent.finished,
      sessions: (await direct.sessions()).length,
      uploads: agent.uploads,
      "budget bytes": agent.budgetUsedBytes - rig.earlyCancels.budgetBytes,
      "resident bytes": agent.residentBytes,
    },
    keeper: {
      descriptors: Number(keeperDescriptors),
      processes: children.length,
      zombies: children.filter(([, , state]) => state === "Z").length,
      "shared bytes": Number(sharedBlocks) * 512,
      "private bytes": Number(keeperKiB) * 1024,
    },
    client: { descriptors: countDescriptors(process.pid), ...ownMemory() },
    gateway: { descriptors: countDescriptors(gateway.pid), ...(await probe(rig, gateway.pid)) },
  };
}

/** A problem for each figure that has not returned to its baseline. The budget must be empty, whatever it held then. */
export function findLeaks(baseline: Census, now: Census): string[] {
  return rowsOf(baseline, now).flatMap(({ name, figure, before, after }) =>
    after > before + ALLOWANCES[figure] ? `${name} went from ${before} to ${after}` : [],
  );
}

export function rowsOf(
  baseline: Census,
  now: Census,
): { name: string; figure: Figure; before: number; after: number }[] {
  return (Object.keys(now) as (keyof Census)[]).flatMap((who) =>
    (Object.entries(now[who]) as [Figure, number][]).map(([figure, after]) => ({
      name: `the ${who}'s ${figure}`,
      figure,
      before: figure === "budget bytes" ? 0 : (baseline[who][figure] ?? 0),
      after,
    })),
  );
}

function countDescriptors(pid: number): number {
  return readdirSync(`/proc/${pid}/fd`).length;
}

function memoryFigures({ heapUsed, arrayBuffers, rss }: NodeJS.MemoryUsage): Figures {
  return { "heap bytes": heapUsed, "buffer bytes": arrayBuffers, "resident bytes": rss };
}

function ownMemory(): Figures {
  setFlagsFromString("--expose-gc");
  runInNewContext("gc(); gc()");
  return memoryFigures(process.memoryUsage());
}

/** Asks `heap-probe.cjs` in another process for that process's memory. */
async function probe({ directory }: Rig, pid: number): Promise<Figures> {
  const file = join(directory, String(pid));
  rmSync(file, { force: true });
  signalPid(pid, "SIGUSR2");
  for (const signal = AbortSignal.timeout(PROBE_WAIT_MS); !existsSync(file); ) await setTimeout(20, null, { signal });
  return memoryFigures(JSON.parse(readFileSync(file, "utf8")));
}
