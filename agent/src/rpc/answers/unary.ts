// Runs a unary handler, and reserves memory for its answer before any wire encodes it.

import { MethodOptions_IdempotencyLevel } from "@bufbuild/protobuf/wkt";
import { MAX_READ_BYTES, ProcessService } from "@guestwire/protocol";
import { lengthOf } from "@guestwire/transport/frames";
import { Fault } from "../../fault.ts";
import type { Meter } from "../metering/meter.ts";
import type { Route } from "../route.ts";
import type { Answer, Reply } from "./answer.ts";
import { BASE64_PIECE_BYTES, type LargeFields, PiecedAnswer, splitData } from "./pieces.ts";

/**
 * An answer up to this size needs no reservation, because the call's fixed overhead includes it. So it never waits for
 * memory.
 */
const COVERED_BYTES = 4096;
/** The most times that a read-only call is run while it tries to get memory for its answer. */
const MAX_RUNS = 8;

interface SizedAnswer {
  /** The answer without its large fields. */
  message: object;
  fields: LargeFields;
  /** The size of the large fields whose memory is not charged anywhere else. */
  ownBytes: number;
  /** The size of the large fields that point into the engine's memory, which is charged already. */
  pinnedBytes: number;
}

/** The answer of a unary method. */
export class UnaryAnswer implements Answer {
  readonly pauses = false;
  #made: SizedAnswer | undefined;
  #given = false;

  constructor(
    private readonly route: Route & { kind: "unary" },
    private readonly meter: Meter,
    private readonly wake: () => void,
  ) {}

  borrows(): boolean {
    return this.route.borrows === true;
  }

  receive(request: unknown): Promise<void> {
    return answerUnary(this.route, request, this.meter).then((made) => {
      this.#made = made;
      // The stall timer starts here and not in `next`, because a blocked connection never asks for the answer.
      this.meter.awaitReading();
      this.wake();
    });
  }

  next(): Reply | "end" | undefined {
    const made = this.#made;
    if (this.#given) return "end";
    if (!made) return undefined;
    this.#given = true;
    const { message, fields } = made;
    // Drop this reference, so that the message can be collected once the wire has encoded it.
    made.message = {};
    return { message, fields };
  }

  encoded(bytes: number): void {
    holdUntilRead(this.meter, bytes, this.#made);
  }
}

/**
 * Runs the handler, and resolves once memory has been reserved for the answer. There are three cases:
 *
 * - A route with `answerBytes` reserves the memory before it runs.
 * - A read-only call whose answer does not fit discards the answer, waits for memory, and runs again.
 * - Any other call has had an effect, so it can be neither repeated nor refused. It keeps its answer while it waits.
 *   That costs little, because such an answer is a record that the engine holds anyway.
 */
async function answerUnary(route: Route & { kind: "unary" }, request: unknown, meter: Meter): Promise<SizedAnswer> {
  if (route.answerBytes) {
    await meter.reserveAnswer(route.answerBytes(request));
    return toAnswer(await route.handle(request, meter.call));
  }
  const { method } = route;
  const onlyReads =
    method.idempotency === MethodOptions_IdempotencyLevel.IDEMPOTENT || method === ProcessService.method.readOutput;
  for (let run = 1; ; run++) {
    const mayRepeat = onlyReads && run < MAX_RUNS;
    let given: unknown;
    let answer: SizedAnswer | undefined;
    try {
      // A synchronous answer is measured without an await, so that it is charged before other calls in this tick create
      // theirs.
      given = route.handle(request, meter.call);
      answer = toAnswer(given instanceof Promise ? await given : given);
    } catch (error) {
      if (!mayRepeat || !(error instanceof Fault) || error.facts.limit !== "memory_budget_bytes") throw error;
      await meter.reserveAnswer(MAX_READ_BYTES);
      continue;
    }
    const bytes = encodedBytes(answer.message) + answer.ownBytes + Math.min(2 * answer.pinnedBytes, BASE64_PIECE_BYTES);
    if (bytes <= COVERED_BYTES || meter.call.closed) return answer;
    if (!onlyReads) return keepUntilRoom(answer, bytes, meter);
    const waiting = meter.reserveAnswer(bytes);
    if (!waiting) return answer;
    if (!mayRepeat) return waiting.then(() => answer as SizedAnswer);
    // A suspended async function keeps its variables alive, so the discarded answer must be cleared before the wait.
    given = answer = undefined;
    meter.discarded(bytes);
    await waiting;
  }
}

/**
 * Waits for memory for the answer of a call that has had an effect. If none can be found, the call is cut off as if the
 * answer had been lost, because an error would tell the caller that the call had no effect.
 */
async function keepUntilRoom(answer: SizedAnswer, bytes: number, meter: Meter): Promise<SizedAnswer> {
  try {
    await meter.reserveAnswer(bytes);
  } catch {
    if (!meter.call.closed) meter.hangUp();
  }
  return answer;
}

/** Charges for an answer until the caller has read it. `headBytes` is its encoded size without the large fields. */
export function holdUntilRead(meter: Meter, headBytes: number, answer?: SizedAnswer): void {
  const { ownBytes = 0, pinnedBytes = 0 } = answer ?? {};
  const pieceBytes = Math.min(2 * (ownBytes + pinnedBytes), BASE64_PIECE_BYTES);
  const bytes = headBytes + ownBytes + pieceBytes;
  meter.holdAnswer(bytes <= COVERED_BYTES ? 0 : bytes, pinnedBytes);
  meter.awaitReading();
}

function toAnswer(given: unknown): SizedAnswer {
  if (given instanceof PiecedAnswer) {
    const { message, fields } = given;
    return { message, fields, ownBytes: 0, pinnedBytes: lengthOf(Object.values(fields).flat()) };
  }
  const { message, fields } = splitData(given as object);
  return { message, fields, ownBytes: fields.data ? lengthOf(fields.data) : 0, pinnedBytes: 0 };
}

/** Estimates the size of a message in JSON, which is its longest encoding. */
function encodedBytes(value: unknown): number {
  if (typeof value === "string") return value.length > 16 && /[^ -~]/.test(value) ? 6 * value.length : value.length;
  if (typeof value !== "object" || value === null) return 8;
  if (value instanceof Uint8Array) return Math.ceil((value.length * 4) / 3);
  let bytes = 0;
  if (Array.isArray(value)) for (const item of value) bytes += 4 + encodedBytes(item);
  else for (const name in value) bytes += 4 + name.length + encodedBytes(value[name as keyof object]);
  return bytes;
}
