// Detects that the guest was restored from a snapshot, or is a clone, and gives the agent a new instance id. Every
// retry names the instance of its first attempt, so from then on no retry runs a second time. The agent can learn of a
// restore in three ways: from a Restored call, from the kernel's report, or from a caller that remembers more than the
// agent does.
import { closeSync, openSync, readSync } from "node:fs";
import { reseedKernel } from "@guestwire/linux";
import type { History } from "@guestwire/protocol";
import type { Engine } from "../engine/engine.ts";
import { messageOf } from "../fault.ts";
import { log } from "../log.ts";
import { addEntropy } from "../os/fresh-random.ts";
import { ConnectionTable } from "./connection-table.ts";
import { hasVmGenerationDevice, RestoreReports } from "./vm-generation.ts";

export const MAX_ENTROPY_BYTES = 256;
const LAST_REPORT_KEY = "last-restore-report";

export class Restores {
  readonly connections: ConnectionTable;
  /** Called when the instance id has changed, before any call is served under the new one. */
  onRenewal: () => void = () => {};
  #reports: RestoreReports | undefined;
  #lastReport = -1;

  constructor(private readonly engine: Engine) {
    this.connections = new ConnectionTable(engine.memory.ledger("connections"));
  }

  /** Starts following the kernel's reports of restores, if it makes any. */
  watchKernel(): void {
    try {
      if (!hasVmGenerationDevice()) return;
      this.#reports = new RestoreReports(() => this.checkKernel());
    } catch (error) {
      log("debug", "no-restore-reports", { error: messageOf(error) });
      return;
    }
    const latest = this.#reports.latest();
    // Reports from before the agent started are ignored. A report from between two serving processes still counts.
    this.#lastReport = this.engine.memory.settings.getOrCreate(LAST_REPORT_KEY, () => latest);
    this.checkKernel();
  }

  /**
   * Checks for a new report. This is also called for each new connection, which the event loop may deliver before the
   * report.
   */
  checkKernel(): void {
    const latest = this.#reports?.latest() ?? -1;
    if (latest <= this.#lastReport) return;
    this.renew("kernel");
    this.#lastReport = latest;
    this.engine.memory.settings.set(LAST_REPORT_KEY, latest);
  }

  /**
   * Checks the history that an authenticated caller sent. A history for another instance id is ignored, because the id
   * has changed since.
   */
  checkHistory({ instanceId, connections }: History): void {
    if (instanceId !== this.engine.instanceId) return;
    if (connections.some(({ name, arrivedCall }) => this.connections.lacks(name, arrivedCall))) this.renew("history");
  }

  renew(shownBy: "call" | "kernel" | "history", entropy: Uint8Array = new Uint8Array()): void {
    addEntropy(Buffer.from(entropy));
    let reseeded = true;
    try {
      reseedKernel(entropy);
      addEntropy(kernelRandomBytes());
    } catch {
      // Only root may reseed the kernel. The agent's own ids differ between clones even without it.
      reseeded = false;
    }
    this.engine.renewInstance();
    this.onRenewal();
    log("info", "restored", { instanceId: this.engine.instanceId, shownBy, reseeded });
  }
}

/** Reads the kernel's generator directly, because Node's own generator does not notice that the kernel was reseeded. */
function kernelRandomBytes(): Buffer {
  const bytes = Buffer.alloc(32);
  const fd = openSync("/dev/urandom", "r");
  try {
    readSync(fd, bytes);
    return bytes;
  } finally {
    closeSync(fd);
  }
}
