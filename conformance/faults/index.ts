import type { Fault } from "./fault.ts";

/** Every list of faults, under the name of its file. */
export const faultLists: Record<string, Fault[]> = {};

export const faults: Fault[] = Object.values(faultLists).flat();
