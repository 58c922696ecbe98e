// Counts what the agent, its keeper, the client and the gateway hold while nothing runs.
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

/** How far each figure may end above its baseline. Code is compiled and pools fill, but no count may grow. */
const ALLOWANCES = {
  descriptors: 0,
  /** Children of the keeper, which adopts whatever programs leave. */
  processes: 0,
  zombies: 0,
  cgroups: 0,
  scripts: 0,
  records: 0,
  "budget bytes": 0,
  /** The pages of the memfd that holds output and state. It keeps up to 8 MiB for their next use, and its tables. */
  "shared bytes": 16 * MiB,
  /** The keeper's own memory. Its tables stay as large as the busiest moment made them. */
  "private bytes": MiB,
  "heap bytes": 6 * MiB,
  "buffer bytes": 16 * MiB,
  // The C library keeps much of what the busiest moment took, so this only catches a large leak outside the heap.
  "resident bytes": 192 * MiB,
};

type Figure = keyof typeof ALLOWANCES;
type Figures = Partial<Record<Figure, number>>;
export type Census = Record<"agent" | "keeper" | "client" | "gateway", Figures>;

/**
 * Run by the agent, so that it works in a guest too. Its own pipes are in every count alike. Its parent is the keeper, and
 * $1 is the serving process.
 */
const SURVEY = `read go; ls /proc/$1/fd | wc -l; ls /proc/$PPID/fd | wc -l; ls /dev/shm | grep -c guestwire-script-
find /sys/fs/cgroup -name 'execution-*' 2>/dev/null | wc -l
for fd in /proc/$PPID/fd/*; do case $(readlink $fd) in /memfd:*) stat -L -c %b $fd; break ;; esac; done
grep RssAnon /proc/$PPID/status | tr -dc 0-9; echo; echo $PPID $$; cat /proc/[0-9]*/stat 2>/dev/null; :`;

export async function takeCensus(rig: Rig): Promise<Census> {
  const { direct, gateway } = rig;
  // Each then has one connection, the gateway too. One that was cut is made again only when a call needs it.
  for (const client of rig.clients) await client.refreshInfo();
  await gateway.call("GET", `/v1/guests/${GUEST}/health`);
  gateway.hangUp();
  const { agent } = await direct.stats();
  const budgetBytes = await rig.budgetBytes();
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
      // Outside a guest, these two would count what is not ours.
      ...(rig.options.vm ? { cgroups: Number(cgroups), scripts: Number(scripts) } : await probe(rig, agent.pid)),
      records: agent.running + agent.finished,
      "budget bytes": budgetBytes,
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

/** What has not returned to its baseline. The budget's is nothing at all, once used ids are forgotten. */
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

async function probe({ probeDir }: Rig, pid: number): Promise<Figures> {
  const file = join(probeDir, String(pid));
  rmSync(file, { force: true });
  signalPid(pid, "SIGUSR2");
  for (const signal = AbortSignal.timeout(PROBE_WAIT_MS); !existsSync(file); ) await setTimeout(20, null, { signal });
  return memoryFigures(JSON.parse(readFileSync(file, "utf8")));
}
