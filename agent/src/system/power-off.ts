// Ends the guest for Shutdown, through its init, so that services stop and disks are left clean.
import { accessSync, constants, readFileSync, readlinkSync } from "node:fs";
import { reap, spawn } from "@guestwire/linux";
import { Fault, quote } from "../fault.ts";
import { DEFAULT_PATH, searchPaths } from "../os/search-path.ts";
import { isFirecrackerOnX64, resetByKeyboardController } from "./firecracker.ts";

/** Without the second variable, systemd may answer `reboot` by restarting only its services. */
const ENVIRONMENT = [`PATH=${DEFAULT_PATH}`, "SYSTEMCTL_SKIP_AUTO_SOFT_REBOOT=1"];
/** This runs PID 1's program even after an upgrade has deleted its file. */
const INIT_PROGRAM = "/proc/1/exe";

/**
 * Returns a function that runs the shutdown command. The command is looked up now, so that the caller gets the error if
 * it is missing.
 */
export function preparePowerOff(command = defaultCommand()): () => Promise<void> {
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
      if (isFirecrackerOnX64()) resetByKeyboardController();
      spawn({ paths, argv, env: ENVIRONMENT, cwd: "/", stdio: [undefined, undefined, undefined] }, (outcome) => {
        if (outcome.kind === "failed") return reject(outcome.error);
        outcome.pidfd.whenReadable(() => {
          const status = reap(outcome.pidfd)?.status;
          outcome.pidfd.close();
          if (status?.kind === "exited" && status.code !== 0)
            reject(new Error(`${command} exited with code ${status.code}`));
          else resolve();
        });
      });
    });
}

function defaultCommand(): string {
  const action = isFirecrackerOnX64() && !rebootsByKexec() ? "reboot" : "poweroff";
  return isUnderGuestwireInit() ? `${INIT_PROGRAM} --${action}` : action;
}

/**
 * If a kernel is loaded for kexec, a reboot starts that kernel instead of resetting the machine, so the guest would not
 * end.
 */
function rebootsByKexec(): boolean {
  try {
    return readFileSync("/sys/kernel/kexec_loaded", "utf8").trim() === "1";
  } catch {
    return false;
  }
}

function isUnderGuestwireInit(): boolean {
  try {
    return /\/guestwire-init( \(deleted\))?$/.test(readlinkSync(INIT_PROGRAM));
  } catch {
    return false;
  }
}
