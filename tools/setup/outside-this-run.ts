import { delimiter } from "node:path";
import type { Command } from "@guestwire/image";
import { ROOT } from "./step.mjs";

/** What npm, nx and vitest tell their children about the run in progress. A second run would obey these. */
const VARIABLES_OF_THIS_RUN = /^(NX_|VITEST|INIT_CWD$|npm_(command$|config_(local_prefix|loglevel)$))/;

/**
 * For tests that run npm, nx or vitest in another folder. Returns an `env` command to put before the real one, which
 * then starts as it would from a user's shell: without this run's variables, and without this checkout's tools on PATH.
 */
export function outsideThisRun(): Command {
  const unset = Object.keys(process.env).filter((name) => VARIABLES_OF_THIS_RUN.test(name));
  const path = (process.env.PATH ?? "").split(delimiter).filter((folder) => !folder.startsWith(ROOT));
  return ["/usr/bin/env", ...unset.flatMap((name) => ["-u", name]), `PATH=${path.join(delimiter)}`];
}
