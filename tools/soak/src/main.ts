import { randomInt } from "node:crypto";
import { parseArgs } from "node:util";
import { rowsOf } from "./census.ts";
import { Rig } from "./rig.ts";
import { Soak, type SoakReport } from "./soak.ts";

const USAGE = `Usage: npm run soak -- [OPTION]...

Runs mixed executions while it cuts connections and kills the agent's serving process.
Checks each outcome, and that nothing is left behind.

  --count N        how many (default 100000, or 2000 with --vm)
  --concurrency N  how many at once, 1000 at most (default 1000, or 50 with --vm)
  --minutes N      begins no more after this long (default 120)
  --seed N         decides every job, cut and kill (default: a random one, which is printed)
  --job N          replays only this job of the seed
  --vm             with the agent in a QEMU guest, where cgroups are counted too`;

const PROGRESS_MS = 30_000;

function refuse(problem: string): never {
  console.error(`${problem}\n\n${USAGE}`);
  process.exit(2);
}

function readFlags() {
  const [text, flag] = [{ type: "string" }, { type: "boolean", default: false }] as const;
  try {
    return parseArgs({
      options: { count: text, minutes: text, concurrency: text, seed: text, job: text, vm: flag, help: flag },
    }).values;
  } catch (error) {
    return refuse((error as Error).message);
  }
}

function whole(
  name: "count" | "minutes" | "concurrency" | "seed" | "job",
  min: number,
  max = 2 ** 31,
): number | undefined {
  const text = flags[name];
  if (text === undefined) return undefined;
  if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
  return refuse(`--${name} is ${JSON.stringify(text)}: give a whole number from ${min} to ${max}`);
}

function print({ passed, cuts, kills, seconds, baseline, end }: SoakReport): void {
  console.log(
    `${soak.done} executions, ${cuts} cut connections and ${kills} kills of the serving process in ${Math.round(seconds)} s`,
  );
  for (const [name, count] of Object.entries(passed).sort()) console.log(`  ${name.padEnd(32)}${count}`);
  console.log("At the baseline, and at the end:");
  for (const { name, before, after } of rowsOf(baseline, end)) {
    console.log(`  ${name.padEnd(32)}${String(before).padEnd(12)}${after}`);
  }
}

const flags = readFlags();
if (flags.help) {
  console.log(USAGE);
  process.exit();
}
const { vm } = flags;
const count = whole("count", 1) ?? (vm ? 2000 : 100_000);
const concurrency = whole("concurrency", 1, 1000) ?? (vm ? 50 : 1000);
const seed = whole("seed", 0) ?? randomInt(2 ** 31);
const minutes = whole("minutes", 1, 10_000) ?? 120;
const job = whole("job", 0);
if (job !== undefined && flags.seed === undefined) refuse("--job needs the --seed of its run");

// An id must be remembered for as long as a call may wait for its connection, and the last census waits it out.
const rig = new Rig({ seed, concurrency, vm, idMemoryMs: vm || concurrency > 50 ? 60_000 : 20_000 });
const soak = new Soak(rig, console.log);
for (const signal of ["SIGINT", "SIGTERM"]) {
  process.once(signal, () => {
    soak.windingDown = true;
    void rig.close().then(() => process.exit(1));
  });
}
setTimeout(() => {
  console.log(`The ${minutes} minutes are over`);
  soak.windingDown = true;
}, minutes * 60_000).unref();
console.log(`Seed ${seed}`);
setInterval(() => console.error(`${soak.done} done, ${soak.problems} problems`), PROGRESS_MS).unref();
try {
  await rig.open();
  if (job === undefined) print(await soak.run(count));
  else await soak.replay(job);
} finally {
  await rig.close();
}
console.log(soak.problems === 0 ? "No problems" : `${soak.problems} problems`);
process.exitCode = soak.problems === 0 ? 0 : 1;
