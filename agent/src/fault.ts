import type { ErrorCodeName, ErrorFacts, LimitName } from "@guestwire/protocol";

/** An error that is meant for the caller. Any other error that reaches the RPC layer is reported as INTERNAL. */
export class Fault extends Error {
  constructor(
    readonly code: ErrorCodeName,
    message: string,
    readonly facts: ErrorFacts = {},
  ) {
    super(message);
  }

  /** A copy with more facts. The facts that this error already has take precedence. */
  with(facts: ErrorFacts): Fault {
    return new Fault(this.code, this.message, { ...facts, ...this.facts });
  }
}

/**
 * The agent has no memory for a call, or for one of its messages. That says nothing about the execution that the call
 * names, so the error never gets an execution's facts. Clients rely on that: they repeat a call that was refused in this
 * way, while a `started` in the error would make it their final answer.
 */
export class CallRefusal extends Fault {}

export function invalid(field: string, problem: string): Fault {
  return new Fault("INVALID_ARGUMENT", `${field} ${problem}`, { field });
}

/** The facts that name a limit, spelled as the schema does. */
export function limitFacts(name: LimitName, limitValue: number): { limit: string; limitValue: number } {
  return { limit: name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`), limitValue };
}

/** Shows a caller's text in a message: quoted, escaped and short. */
export function quote(text: string | Uint8Array): string {
  const whole = typeof text === "string" ? text : Buffer.from(text).toString();
  return JSON.stringify(whole.length > 200 ? `${whole.slice(0, 200)}…` : whole);
}

/** The explanations of the errno names that mean the same for every system call. */
export const SHORTAGES: Readonly<Record<string, string>> = {
  ENOMEM: "the guest is out of memory",
  EMFILE: "the agent is out of file descriptors",
  ENFILE: "the guest is out of file descriptors",
};

/** The errno name of a failed system call, or undefined for another error. */
export function errnoOf(error: unknown): string | undefined {
  return error instanceof Error && "errno" in error && "code" in error ? String(error.code) : undefined;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
