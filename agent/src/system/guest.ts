// Keeps the agent alive when the guest runs out of memory.
import { readFileSync, writeFileSync } from "node:fs";
import { lockCode } from "@guestwire/linux";
import { messageOf } from "../fault.ts";
import { keeper } from "../keeper/keeper.ts";
import { log } from "../log.ts";

const OOM_SCORE = "/proc/self/oom_score_adj";

/**
 * Protects the agent if `protect` is true. Returns whether the agent has a non-zero OOM score, set here or inherited,
 * which must then be reset for its programs.
 */
export function protectFromOom(protect: boolean): boolean {
  try {
    if (protect) {
      // Not -1000, because if the agent itself is what grows, the kernel must be able to kill it rather than panic.
      writeFileSync(OOM_SCORE, "-998");
      // The keeper is fully exempt. It cannot grow, and its death would lose every running command.
      writeFileSync(`/proc/${keeper().pid}/oom_score_adj`, "-1000");
      // Before the kernel kills a memory hog, it evicts code pages, and it kills nothing while it can keep evicting
      // pages that were just read back. Locking the agent's code keeps the agent out of that thrashing.
      lockCode();
    }
  } catch (error) {
    log("warn", "not-protected-from-oom", { error: messageOf(error) });
  }
  return Number(readFileSync(OOM_SCORE, "utf8")) !== 0;
}
