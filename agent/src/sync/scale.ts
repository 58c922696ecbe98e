import type { Budget } from "../memory/budget.ts";

const BUDGET_SHARE = 1 / 4;
const SMALLEST_SCALE = 1 / 32;

/**
 * Returns the fraction of its usual batch that a call may work on at once: 1, or under a small budget 1/2, 1/4 and so
 * on.
 */
export function scaleFor({ limit }: Budget, usualBytes: number): number {
  let scale = 1;
  while (scale > SMALLEST_SCALE && usualBytes * scale > limit * BUDGET_SHARE) scale /= 2;
  return scale;
}
