// A process can leave its session, lose its parent and clear its environment, and it still passes its rlimits on. Linux
// has ignored RLIMIT_RSS since 2.6, but shows its soft value in /proc/PID/stat, even for a zombie. So each execution's
// processes carry a number in that limit, called the tag, which identifies the execution.
import { hash } from "node:crypto";
import { RLIMIT_INFINITY, RLIMIT_NAMES, type Rlimit } from "@guestwire/linux";
import { ownHardLimit } from "../../os/proc.ts";

/**
 * Four pebibytes, so that a program that reads the limit is not constrained by it. Every tag is still a safe integer.
 */
const LOWEST_TAG = 2 ** 52;

let mayTag: boolean | undefined;

/** The tag is a hash of the marker, so that a later agent can compute it too. */
export function tagOf(marker: string): number {
  return LOWEST_TAG + hash("sha256", marker, "buffer").readUIntBE(0, 6);
}

/** The rlimit that gives a program this tag. There is none if the agent's own hard limit leaves no room for it. */
export function tagRlimits(tag: number): Rlimit[] {
  mayTag ??= ownHardLimit("resident set") === RLIMIT_INFINITY;
  return mayTag ? [{ resource: RLIMIT_NAMES.indexOf("rss"), soft: BigInt(tag), hard: RLIMIT_INFINITY }] : [];
}
