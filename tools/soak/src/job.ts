import assert from "node:assert/strict";
import type { Program, VM } from "@guestwire/client";
import type { Dice } from "@guestwire/testing/dice";
import type { Runs } from "./ledger.ts";
import type { Rig } from "./rig.ts";

/** One execution of the soak. */
export interface Job {
  rig: Rig;
  /** The client that it was dealt. */
  vm: VM;
  dice: Dice;
  /** A shell that signs the ledger, and then runs `line`. */
  sh(line: string): Program & { args: string[] };
}

export interface Kind {
  name: string;
  weight: number;
  /** Throws at anything but the right outcome. */
  run(job: Job): Promise<Runs>;
}

export function assertBytes(what: string, actual: Uint8Array, wanted: Uint8Array | string): void {
  const expected = Buffer.from(wanted);
  if (expected.equals(actual)) return;
  const at = [...expected, undefined].findIndex((byte, index) => byte !== actual[index]);
  const from = (bytes: Uint8Array): string => JSON.stringify(Buffer.from(bytes).toString("latin1", at, at + 60));
  assert.fail(
    `${what} has ${actual.length} bytes for ${expected.length}, and at ${at} ${from(actual)} for ${from(expected)}`,
  );
}
