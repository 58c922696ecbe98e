/** The longest delay that `setTimeout` accepts. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

const PROCESS_BEGAN_MS = Number(process.hrtime.bigint()) / 1e6 - performance.now();

/**
 * The kernel's monotonic clock. Unlike `performance.now` it counts from the boot, so a saved time is valid in the next
 * serving process.
 */
export function monotonicMs(): number {
  return PROCESS_BEGAN_MS + performance.now();
}
