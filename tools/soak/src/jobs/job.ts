// A job is the soak's unit of work. It makes some calls, checks every answer, and throws at anything but the right
// outcome. Most jobs run one execution, a session's job runs several, and a job on files runs none.
import assert from "node:assert/strict";
import type { ErrorCode, Program, VM, VMError } from "@guestwire/client";
import type { Dice } from "@guestwire/testing/dice";
import { hasCode, isBudgetError } from "../agent-errors.ts";
import type { Runs } from "../ledger.ts";
import type { Rig } from "../rig.ts";
import type { Event } from "../tally.ts";

export interface Job {
  rig: Rig;
  number: number;
  /** The client to use, which decides the path that the calls take to the agent. */
  vm: VM;
  /** Random choices that depend only on the seed and the job's number. */
  dice: Dice;
  /** Counts an outcome that only a full memory budget explains. Throws `cause` if the budget is not under pressure. */
  blameBudget(event: Event, cause: unknown): void;
  /** Repeats a call that starts no program for as long as the agent refuses it for lack of memory. */
  retryRefused<T>(call: () => Promise<T>): Promise<T>;
  /**
   * Runs `attempt`, which starts one program, and notes for the ledger's audit how often that program must have run.
   * If the agent refuses the start for lack of memory, the attempt is repeated with the same choices and a new signature.
   */
  execute(runs: Runs, attempt: Attempt): Promise<void>;
}

export interface Execution extends Job {
  /** What the program appends to the ledger: the job's number, a dot, and the number of the start within the job. */
  signature: string;
  /** Shell text that signs the ledger and then runs `line`. */
  signed(line: string): string;
  /** A program that runs `signed(line)`. */
  sh(line: string): Program & { args: string[] };
}

/** Resolves with how often the program must have run, if that differs from what was given to `execute`. */
export type Attempt = (execution: Execution) => Promise<Runs | undefined> | Promise<void>;

export interface Kind {
  name: string;
  /** How often jobs of this kind are chosen, relative to the other kinds. */
  weight: number;
  run(job: Job): Promise<void>;
}

/** A kind of job that runs one execution. */
export function executionKind(name: string, weight: number, runs: Runs, attempt: Attempt): Kind {
  return { name, weight, run: (job) => job.execute(runs, attempt) };
}

/** Resolves with the error of a call that must fail with `code`, for another reason than a full memory budget. */
export async function expectFailure(call: Promise<unknown>, code: ErrorCode): Promise<VMError> {
  const error = await call.then(
    () => assert.fail(`the call succeeded, and had to fail with ${code}`),
    (reason: unknown) => reason,
  );
  if (isBudgetError(error) || !hasCode(error, code)) throw error;
  return error;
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

/** What `seq 1 last` prints. */
export function numbersUpTo(last: number): string {
  return Array.from({ length: last }, (_, index) => `${index + 1}\n`).join("");
}
