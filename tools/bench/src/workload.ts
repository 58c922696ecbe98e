import type { Stage } from "./stage.ts";

/** Does the work once, checks its outcome, and gives the figure. */
export type Round = () => Promise<number>;

/** Gets ready, untimed. What it starts goes in `stage.defer`. */
export type Contender = (stage: Stage) => Promise<Round>;

/** Bounds one contender's median, as it is or against another's. */
export interface Target {
  of: string;
  against?: string;
  /** By default the bound is on the ratio of their medians. With "round" it is on the median of each round's ratio. */
  by?: "difference" | "round";
  atMost?: number;
  atLeast?: number;
}

export interface Workload {
  /** Such as `exec/true`. A run is narrowed by the beginnings of names. */
  name: string;
  title: string | ((stage: Stage) => string);
  /** More is better for a rate, and less for the others. */
  unit: "ms" | "MiB" | `${string}/s`;
  /** Default 5, after one that is not counted. */
  rounds?: number;
  contenders: Record<string, Contender>;
  /** More contenders, which need to share a machine with the caller. */
  onHost?: Record<string, Contender>;
  /** More contenders, which must never run outside a guest. */
  inGuest?: Record<string, Contender>;
  /** One whose contenders did not both run is left out. */
  targets?: Target[];
  /** Gives it a panel in the chart. */
  charted?: boolean;
}
