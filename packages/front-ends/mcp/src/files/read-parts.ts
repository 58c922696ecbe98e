// A long file is read in several tool calls. This remembers the last part of each read, to detect that the file has
// changed between two parts, which the model would otherwise join into a content that never existed.
import { createHash } from "node:crypto";
import { type FileInfo, VMError } from "@guestwire/client";
import type { GuestFile } from "./guest-file.ts";

/** The most unfinished reads that are remembered. Past it, the oldest is forgotten and its next part is not checked. */
const MAX_READS = 1024;

interface LastPart {
  offset: number;
  length: number;
  hash: string;
  file: FileInfo;
}

export class ReadParts {
  readonly #last = new Map<string, LastPart>();

  /** `file` describes the file as it was before the part was read. */
  remember(guest: string, path: string, offset: number, bytes: Uint8Array, file: FileInfo): void {
    this.#last.set(keyOf(guest, path, offset + bytes.length), {
      offset,
      length: bytes.length,
      hash: hashOf(bytes),
      file,
    });
    if (this.#last.size > MAX_READS) this.#last.delete(this.#last.keys().next().value as string);
  }

  /**
   * Throws if a remembered part ended at `offset`, and the file has since changed other than by being appended to. Call
   * it after reading the next part, so that a change during that read is caught too.
   */
  async requireSame({ files, path, options }: GuestFile, guest: string, offset: number): Promise<void> {
    const key = keyOf(guest, path, offset);
    const last = this.#last.get(key);
    this.#last.delete(key);
    // A file in /proc has the size 0 and is generated afresh for every read, so it cannot be checked.
    if (!last || last.file.size === 0) return;
    const { size, modifiedAt } = await files.stat(path, options);
    if (size === last.file.size && modifiedAt.getTime() === last.file.modifiedAt.getTime()) return;
    if (
      size > last.file.size &&
      hashOf(await files.read(path, { ...options, offset: last.offset, length: last.length })) === last.hash
    )
      return;
    throw new VMError(
      "INTERRUPTED",
      `${JSON.stringify(path)} has changed since its last part was read: read it again from offset 0`,
    );
  }
}

function keyOf(guest: string, path: string, offset: number): string {
  return JSON.stringify([guest, path, offset]);
}

function hashOf(bytes: Uint8Array): string {
  return createHash("sha256").update(bytes).digest("base64");
}
