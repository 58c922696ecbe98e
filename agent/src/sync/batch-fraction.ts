import type { Budget } from "../memory/budget.ts";

const BUDGET_SHARE = 1 / 4;
const SMALLEST_FRACTION = 1 / 32;

/**
 * Returns the fraction of its usual batch that a call may work on at once: 1, or under a small budget 1/2, 1/4 and so
 * on.
 */
export function batchFractionFor({ limit }: Budget, usualBytes: number): number {
  let fraction = 1;
  while (fraction > SMALLEST_FRACTION && usualBytes * fraction > limit * BUDGET_SHARE) fraction /= 2;
  return fraction;
}
