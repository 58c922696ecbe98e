import { randomInt } from "node:crypto";
import { parseArgs } from "node:util";
import { measureAndPrintCosts, printReport } from "./report.ts";
import { Rig } from "./rig.ts";
import { Soak } from "./soak.ts";

const PARTS = 20;
const PART_EXECUTIONS = 50_000;
const MAX_CONCURRENCY = 1000;
const PROGRESS_MS = 30_000;

const USAGE = `Usage: npm run soak -- [OPTION]...

Runs mixed executions, sessions and file changes while it cuts connections, kills the agent's serving process and the
gateway, and fills the agent's memory budget. Checks each outcome, and that nothing is left behind.

  --part N         one of the ${PARTS} parts of the million: ${PART_EXECUTIONS} executions with the seed N
  --count N        how many executions, 500 at least (default ${PART_EXECUTIONS}, or 2000 with --vm)
  --concurrency N  how many jobs at once, 20 to ${MAX_CONCURRENCY} (default: one for each 50 executions)
  --minutes N      begins no more jobs after this long, and fails (default 120)
  --seed N         decides every job, cut and kill (default: a random one, which is printed)
  --job N          replays only this job of the seed or the part
  --costs N        in place of a soak, runs N jobs of each kind and prints their CPU time
  --vm             with the agent in a QEMU guest, where cgroups are counted too`;

function refuse(problem: string): never {
  console.error(`${problem}\n\n${USAGE}`);
  process.exit(2);
}

function readFlags() {
  const [text, flag] = [{ type: "string" }, { type: "boolean", default: false }] as const;
  const numbers = { part: text, count: text, minutes: text, concurrency: text, seed: text, job: text, costs: text };
  try {
    return parseArgs({ options: { ...numbers, vm: flag, help: flag } }).values;
  } catch (error) {
    return refuse((error as Error).message);
  }
}

function wholeNumber(name: Exclude<keyof typeof flags, "vm" | "help">, min: number, max = 2 ** 31): number | undefined {
  const text = flags[name];
  if (text === undefined) return undefined;
  if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
  return refuse(`--${name} is ${JSON.stringify(text)}: give a whole number from ${min} to ${max}`);
}

const flags = readFlags();
if (flags.help) {
  console.log(USAGE);
  process.exit();
}
const { vm } = flags;
const part = wholeNumber("part", 1, PARTS);
if (part !== undefined && (vm || (flags.count ?? flags.concurrency ?? flags.seed) !== undefined))
  refuse("--part is always the same run, so it excludes --count, --concurrency, --seed and --vm");
const count = wholeNumber("count", 500) ?? (vm ? 2000 : PART_EXECUTIONS);
const concurrency =
  wholeNumber("concurrency", 20, MAX_CONCURRENCY) ?? Math.min(MAX_CONCURRENCY, Math.max(20, Math.ceil(count / 50)));
const seed = part ?? wholeNumber("seed", 0) ?? randomInt(2 ** 31);
const minutes = wholeNumber("minutes", 1, 10_000) ?? 120;
const job = wholeNumber("job", 0);
if (job !== undefined && (flags.seed ?? part) === undefined) refuse("--job needs the --seed or the --part of its run");
const costJobs = wholeNumber("costs", 1);
if (costJobs !== undefined && vm) refuse("--costs cannot measure processes in a guest: leave out --vm");

// A client repeats a call only while the agent is sure to remember its id. After a cut, a call waits behind those of all
// the other jobs, so the time must grow with the concurrency. It is no longer than that, since the last census waits it out.
const idMemoryMs = Math.max(vm ? 60_000 : 20_000, 120 * concurrency);
const rig = new Rig({ seed, concurrency, vm, idMemoryMs });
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
const title = part === undefined ? `Seed ${seed}` : `Part ${part} of ${PARTS}`;
console.log(title);
setInterval(() => console.error(`${soak.runner.executions} done, ${soak.problems} problems`), PROGRESS_MS).unref();
try {
  await rig.open();
  const { cpu } = rig;
  if (job !== undefined) await soak.replay(job);
  else if (costJobs !== undefined && cpu) await measureAndPrintCosts(soak, () => cpu.read(), costJobs);
  else printReport(rig, soak, await soak.run(count));
} finally {
  await rig.close();
}
const verdict = soak.problems === 0 ? "passed" : `FAILED with ${soak.problems} problems`;
console.log(`${title} ${verdict}: ${soak.runner.executions} executions`);
process.exitCode = soak.problems === 0 ? 0 : 1;
