import { availableParallelism, cpus, loadavg, release, totalmem } from "node:os";
import type { Result } from "../measure.ts";
import type { StageOptions } from "../stage.ts";

export interface Report extends StageOptions {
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

/** Three significant digits are more than the spread deserves. */
export function numberText(value: number): string {
  return value.toLocaleString("en-US", { maximumSignificantDigits: 3 });
}
