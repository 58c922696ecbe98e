import { Descriptor } from "./descriptor.ts";
import { checked, type Native, native } from "./native.ts";

const CLD_EXITED = 1;
const CLD_DUMPED = 3;

export type WaitStatus = { kind: "exited"; code: number } | { kind: "signaled"; signal: number; coreDumped: boolean };

export interface Ending {
  status: WaitStatus;
  /** These include the children that the process waited for. */
  userCpuMs: number;
  systemCpuMs: number;
}

/** Collects a child that has ended. From then on its pid may be another process's. */
export function reap(pidfd: Descriptor): Ending | undefined {
  const result = checked<ReturnType<Native["reap"]>>("waitid", native().reap(pidfd.fd));
  if (typeof result === "number") return undefined;
  const [how, number, userCpuMs, systemCpuMs] = result;
  const status: WaitStatus =
    how === CLD_EXITED
      ? { kind: "exited", code: number }
      : { kind: "signaled", signal: number, coreDumped: how === CLD_DUMPED };
  return { status, userCpuMs, systemCpuMs };
}

export function openPidfd(pid: number): Descriptor {
  return new Descriptor(checked("pidfd_open", native().pidfdOpen(pid)));
}

/** False if the process is gone or may not be signalled. */
export function signalPidfd(pidfd: Descriptor, signal: number): boolean {
  return !pidfd.closed && native().pidfdSignal(pidfd.fd, signal) === 0;
}

/** False for a free pid, and for a thread that is not the first of its process. */
export function isProcess(pid: number): boolean {
  return native().isProcess(pid) === 1;
}

/**
 * Makes this process the parent of every descendant whose own parent ends. The orphan
 * functions must run on the main thread, in a process that does not use `node:child_process`.
 */
export function adoptOrphans(): void {
  checked("prctl", native().adoptOrphans());
}

/** Whether there is an adopted process, living or not yet reaped. */
export function hasOrphans(): boolean {
  return native().isOrphan(0) === 1;
}

export function isOrphan(pid: number): boolean {
  return pid > 0 && native().isOrphan(pid) === 1;
}

/** The adopted processes. If there is any, this tries every process in /proc. */
export function listOrphans(): number[] {
  return checked("opendir /proc", native().listOrphans());
}

/** Collects one adopted process that has ended, and never a child of `spawn`. */
export function reapOrphan(): number | undefined {
  return native().reapOrphan() || undefined;
}
