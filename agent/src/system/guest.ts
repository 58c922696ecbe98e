// What the agent does to the guest and its init system.
import { accessSync, constants, readFileSync, writeFileSync } from "node:fs";
import { lockCode, reap, spawn } from "@guestwire/linux";
import { DEFAULT_PATH, searchPaths } from "../engine/start/search-path.ts";
import { Fault, messageOf, quote } from "../fault.ts";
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

/** Finds the command now, so that its absence is the caller's error, and returns what runs it. */
export function preparePowerOff(command: string): () => Promise<void> {
  const argv = command.split(" ").filter(Boolean);
  const paths = searchPaths(argv[0] ?? "", DEFAULT_PATH).filter((path) => {
    try {
      accessSync(Buffer.from(path), constants.X_OK);
      return true;
    } catch {
      return false;
    }
  });
  if (paths.length === 0) {
    throw new Fault("IO_FAILED", `the shutdown command ${quote(command)} is missing: set --shutdown-command`, {
      errno: "ENOENT",
      path: argv[0],
    });
  }
  return () =>
    new Promise((resolve, reject) => {
      spawn(
        { paths, argv, env: [`PATH=${DEFAULT_PATH}`], cwd: "/", stdio: [undefined, undefined, undefined] },
        (outcome) => {
          if (outcome.kind === "failed") return reject(outcome.error);
          outcome.pidfd.whenReadable(() => {
            const status = reap(outcome.pidfd)?.status;
            outcome.pidfd.close();
            if (status?.kind === "exited" && status.code !== 0)
              reject(new Error(`${command} exited with code ${status.code}`));
            else resolve();
          });
        },
      );
    });
}
