// The benchmark's terms. A workload is one job to measure, such as running /bin/true. Its contenders are the ways of
// doing that job, such as guestwire and OpenSSH. A round is one measurement of one contender, and gives one figure. A
// target is a bound that a contender's median should meet, usually relative to another contender.
import type { Testbed } from "./testbed.ts";

/** Does the work once, checks its outcome, and gives the figure. */
export type Round = () => Promise<number>;

/** Sets a contender up, untimed, and returns its round. It must register what it starts with `testbed.defer`. */
export type Contender = (testbed: Testbed) => Promise<Round>;

/** A bound on the median of the contender `of`: an absolute one, or one relative to the contender `against`. */
export interface Target {
  of: string;
  against?: string;
  /**
   * What the bound applies to. Default: the ratio of the two medians. With "difference", their difference. With
   * "round", the median of the ratios of each round.
   */
  by?: "difference" | "round";
  atMost?: number;
  atLeast?: number;
}

export interface Workload {
  /** A name such as `exec/true`. The command line selects workloads by a prefix of it. */
  name: string;
  title: string | ((testbed: Testbed) => string);
  /** Higher is better for a rate, and lower is better for the other units. */
  unit: "ms" | "MiB" | `${string}/s`;
  /** How many rounds are measured, after one warm-up round. Default: 5. */
  rounds?: number;
  contenders: Record<string, Contender>;
  /** Further contenders that run only when the agent is on the same machine as the benchmark. */
  onHost?: Record<string, Contender>;
  /** Further contenders that must never run outside a guest. */
  inGuest?: Record<string, Contender>;
  /** A target is skipped unless the contenders that it names have run. */
  targets?: Target[];
  /** Whether the workload gets a panel in the chart. */
  charted?: boolean;
}
