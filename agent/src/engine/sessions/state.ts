import type { ByteString, OsString } from "@guestwire/linux";

/**
 * The parts of a shell's state. A key is "directory", or a kind and a name, as in "variable PATH". The directory's
 * value is its path. Every other value is the shell code that restores the part, or that removes it if a line has unset
 * it.
 */
export type ShellState = Record<ByteString, ByteString>;

export const DIRECTORY = "directory";

export function variableKey(name: string): string {
  return `variable ${name}`;
}

/** A shell's text need not be UTF-8, so all of it is handled with one character for each byte. */
export function asBytes(text: OsString): ByteString {
  return Buffer.from(text).toString("latin1");
}

export function fromBytes(text: ByteString): Buffer {
  return Buffer.from(text, "latin1");
}
