import type { Budget } from "../memory/budget.ts";

const BUDGET_SHARE = 1 / 4;
const SMALLEST_SCALE = 1 / 32;

/** 1, or under a small budget a half, a quarter and so on: how much of its usual work a call takes on at once. */
export function scaleFor({ limit }: Budget, usualBytes: number): number {
  let scale = 1;
  while (scale > SMALLEST_SCALE && usualBytes * scale > limit * BUDGET_SHARE) scale /= 2;
  return scale;
}
