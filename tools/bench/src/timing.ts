export const MiB = 1024 * 1024;

/** By nearest rank, so it is always one of the values. */
export function percentile(values: readonly number[], percent: number): number {
  const value = values.toSorted((a, b) => a - b)[Math.ceil((values.length * percent) / 100) - 1];
  if (value === undefined) throw new Error("nothing was measured");
  return value;
}

export async function millisecondsOf(work: () => Promise<unknown>): Promise<number> {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

/** Makes `count` calls, one after another, and gives a percentile of their times. */
export async function latency(count: number, call: () => Promise<unknown>, percent = 50): Promise<number> {
  const times: number[] = [];
  while (times.length < count) times.push(await millisecondsOf(call));
  return percentile(times, percent);
}

/** In MiB a second. */
export async function rate(bytes: number, work: () => Promise<unknown>): Promise<number> {
  return bytes / MiB / ((await millisecondsOf(work)) / 1000);
}
