// Keeps the agent alive when the guest runs out of memory.
import { readFileSync, writeFileSync } from "node:fs";
import { lockCode } from "@guestwire/linux";
import { messageOf } from "../fault.ts";
import { keeper } from "../keeper/keeper.ts";
import { log } from "../log.ts";

const OOM_SCORE = "/proc/self/oom_score_adj";

/** True if the agent then has a score, set here or inherited, that its programs must not get. */
export function protectFromOom(protect: boolean): boolean {
  try {
    if (protect) {
      // Not -1000: should the agent itself be what grows, the kernel must be able to end it rather than panic.
      writeFileSync(OOM_SCORE, "-998");
      // It cannot grow, and its death would cost every command.
      writeFileSync(`/proc/${keeper().pid}/oom_score_adj`, "-1000");
      // Before it kills a hog, the kernel evicts code. While it can evict what was just read back, it kills nothing.
      lockCode();
    }
  } catch (error) {
    log("warn", "not-protected-from-oom", { error: messageOf(error) });
  }
  return Number(readFileSync(OOM_SCORE, "utf8")) !== 0;
}
