// QMP, QEMU's monitor: one JSON object a line, replies in the order of the commands, and events in between.
import { createInterface } from "node:readline";
import type { Duplex } from "node:stream";
import { VMError } from "@guestwire/client";

const REPLY_TIMEOUT_MS = 60_000;

export class Monitor {
  /** Why QEMU is ending, such as `guest-shutdown` or `guest-reset`. Its exit code is 0 for both. */
  shutdownReason?: string;
  readonly #socket: Duplex;
  readonly #waiting: ((problem?: string) => void)[] = [];

  constructor(socket: Duplex) {
    this.#socket = socket;
    createInterface(socket)
      .on("line", (line) => this.#receive(line))
      .on("error", () => {});
    socket.on("close", () => {
      for (const answer of this.#waiting.splice(0)) answer("the guest has ended");
    });
    // If QEMU fails to start, its own message says why.
    this.execute("qmp_capabilities").catch(() => {});
  }

  execute(command: string): Promise<void> {
    return new Promise((resolve, reject) => {
      const answer = (problem?: string): void => {
        clearTimeout(timer);
        if (problem) reject(new VMError("UNAVAILABLE", `QEMU did not carry out "${command}": ${problem}`));
        else resolve();
      };
      const timer = setTimeout(answer, REPLY_TIMEOUT_MS, `no reply in ${REPLY_TIMEOUT_MS} ms`);
      if (!this.#socket.writable) return answer("the guest has ended");
      this.#waiting.push(answer);
      this.#socket.write(`${JSON.stringify({ execute: command })}\n`);
    });
  }

  #receive(line: string): void {
    // A QEMU that is killed can leave half a line.
    if (!line.endsWith("}") || this.#socket.readableEnded) return;
    const message = JSON.parse(line);
    if (message.event === "SHUTDOWN") this.shutdownReason = message.data.reason;
    if ("return" in message || "error" in message) this.#waiting.shift()?.(message.error?.desc);
  }
}
