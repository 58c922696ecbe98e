// Turns the client's values into those of the line protocol.
import { createHash } from "node:crypto";
import type { ExecutionRecord, PartialResult, ProcessExit } from "../src/index.ts";

const HEAD_BYTES = 4096;

/** Summarises a stream of any size by its length, its SHA-256 and its first bytes. */
export class Digest {
  readonly #hash = createHash("sha256");
  #head: Buffer = Buffer.alloc(0);
  #size = 0;

  add(bytes: Uint8Array): this {
    if (this.#size < HEAD_BYTES) this.#head = Buffer.concat([this.#head, bytes.subarray(0, HEAD_BYTES - this.#size)]);
    this.#hash.update(bytes);
    this.#size += bytes.length;
    return this;
  }

  toJSON(): object {
    return { size: this.#size, sha256: this.#hash.digest("hex"), head: base64(this.#head) };
  }
}

export function base64(bytes: Uint8Array): string {
  return Buffer.from(bytes).toString("base64");
}

export function describeExit(exit: ProcessExit): object {
  return exit.kind === "exited" ? { code: exit.code } : { signal: exit.signalNumber, name: exit.signal };
}

export function describeRecord({ id, name, session, status, exit, cause, shortened }: ExecutionRecord): object {
  return { id, name, session, status, exit: exit && describeExit(exit), cause, shortened };
}

export function describeResult({ stdout, stderr, exit, truncated, record }: PartialResult): object {
  const streams = { stdout: new Digest().add(stdout), stderr: new Digest().add(stderr) };
  return { ...streams, truncated, record: describeRecord({ ...record, exit }) };
}
