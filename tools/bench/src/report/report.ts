import { availableParallelism, cpus, loadavg, release, totalmem } from "node:os";
import type { Result } from "../measure.ts";
import type { TestbedOptions } from "../testbed.ts";

export interface Report extends TestbedOptions {
  machine: string;
  results: Result[];
}

export function describeMachine(): string {
  return [
    `${availableParallelism()} CPUs (${cpus()[0]?.model.trim()})`,
    `${Math.round(totalmem() / 2 ** 30)} GiB`,
    `Linux ${/^\d+\.\d+/.exec(release())}`,
    `Node ${process.versions.node}`,
    `load average ${loadavg()[0]?.toFixed(1)} at the start`,
  ].join(", ");
}

/** Formats a figure with three significant digits. The noise between rounds makes more digits meaningless. */
export function numberText(value: number): string {
  return value.toLocaleString("en-US", { maximumSignificantDigits: 3 });
}
