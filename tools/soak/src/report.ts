import { type Census, rowsOf } from "./census.ts";
import type { CpuMs } from "./cpu.ts";
import { KINDS } from "./jobs/kinds.ts";
import type { Rig } from "./rig.ts";
import type { Soak } from "./soak.ts";
import { DISTURBANCES, SIDE_EFFECTS } from "./tally.ts";

function printRow(name: string, ...cells: (string | number)[]): void {
  console.log(`  ${name.padEnd(38)}${cells.map((cell) => String(cell).padEnd(16)).join("")}`.trimEnd());
}

export function printReport(rig: Rig, soak: Soak, { baseline, end }: { baseline: Census; end: Census }): void {
  const { executions, passed } = soak.runner;
  console.log(`${executions} executions in ${Math.round(process.uptime())} s, up to ${soak.mostAtOnce} at once`);
  console.log("Jobs:");
  for (const { name } of KINDS) printRow(name, passed.get(name));
  console.log("Disturbances:");
  for (const name of DISTURBANCES) printRow(name, rig.tally.get(name));
  console.log("Their allowed side effects:");
  for (const name of SIDE_EFFECTS) printRow(name, rig.tally.get(name));
  console.log("At the baseline, and at the end:");
  for (const { name, before, after } of rowsOf(baseline, end)) printRow(name, before, after);
  if (!rig.cpu) return;
  console.log("CPU time for each execution, in ms:");
  for (const [name, ms] of withTotal(rig.cpu.read())) printRow(name, (ms / executions).toFixed(2));
}

/** Runs `jobs` jobs of each kind in turn, and prints the CPU time that one job takes in each process. */
export async function measureAndPrintCosts(soak: Soak, readCpu: () => CpuMs, jobs: number): Promise<void> {
  console.log("CPU time for each job, in ms:");
  printRow("", ...withTotal(readCpu()).map(([name]) => name));
  for (const kind of KINDS) {
    const before = new Map(withTotal(readCpu()));
    await soak.runOnly(kind, jobs);
    const used = withTotal(readCpu()).map(([name, ms]) => ms - (before.get(name) ?? 0));
    printRow(kind.name, ...used.map((ms) => (ms / jobs).toFixed(2)));
  }
}

function withTotal(cpu: CpuMs): [string, number][] {
  return [...Object.entries(cpu), ["total", Object.values(cpu).reduce((sum, ms) => sum + ms)]];
}
