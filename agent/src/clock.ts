/** The longest delay that `setTimeout` accepts. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

const PROCESS_BEGAN_MS = Number(process.hrtime.bigint()) / 1e6 - performance.now();

/** The kernel's monotonic clock. It counts from the boot, so a time on it means the same to the next serving process. */
export function monotonicMs(): number {
  return PROCESS_BEGAN_MS + performance.now();
}
