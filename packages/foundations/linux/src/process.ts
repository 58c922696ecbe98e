import { Descriptor } from "./descriptor.ts";
import { checked, type Native, native } from "./native.ts";

const CLD_EXITED = 1;
const CLD_DUMPED = 3;

export type WaitStatus = { kind: "exited"; code: number } | { kind: "signaled"; signal: number; coreDumped: boolean };

export interface Ending {
  status: WaitStatus;
  /** The CPU times include those of the children that the process waited for. */
  userCpuMs: number;
  systemCpuMs: number;
}

/**
 * Reaps a child, or returns undefined if it is still running. Once the child is reaped, the kernel may reuse its pid.
 */
export function reap(pidfd: Descriptor): Ending | undefined {
  const result = checked<ReturnType<Native["reap"]>>("waitid", native().reap(pidfd.fd));
  if (typeof result === "number") return undefined;
  const [code, status, userCpuMs, systemCpuMs] = result;
  return { status: toWaitStatus(code, status), userCpuMs, systemCpuMs };
}

/** Converts waitid's `si_code` and `si_status`. */
export function toWaitStatus(code: number, status: number): WaitStatus {
  return code === CLD_EXITED
    ? { kind: "exited", code: status }
    : { kind: "signaled", signal: status, coreDumped: code === CLD_DUMPED };
}

export function openPidfd(pid: number): Descriptor {
  return new Descriptor(checked("pidfd_open", native().pidfdOpen(pid)));
}

/** False if the process is gone or may not be signalled. */
export function signalPidfd(pidfd: Descriptor, signal: number): boolean {
  return !pidfd.closed && native().pidfdSignal(pidfd.fd, signal) === 0;
}

/** Returns false for an unused pid, and for the id of a thread that is not its process's main thread. */
export function isProcess(pid: number): boolean {
  return native().isProcess(pid) === 1;
}
