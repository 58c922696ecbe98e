// Runs a unary handler, and finds room for its answer before any protocol encodes it.
import { MethodOptions_IdempotencyLevel } from "@bufbuild/protobuf/wkt";
import { MAX_READ_BYTES, ProcessService } from "@guestwire/protocol";
import { Fault } from "../../fault.ts";
import type { Meter } from "../metering/meter.ts";
import type { Route } from "../route.ts";
import type { Answer, Reply } from "./answer.ts";
import { BASE64_PIECE_BYTES, type LargeFields, lengthOf, PiecedAnswer, splitData } from "./pieces.ts";

/** An answer up to this size is covered by its call's overhead, so that it is never held up. */
const COVERED_BYTES = 4096;
/** A call that only reads is run this often at most, in search of room for its answer. */
const MAX_RUNS = 8;

interface SizedAnswer {
  /** The answer without its large fields. */
  message: object;
  fields: LargeFields;
  /** What the large fields hold that nothing else is charged for. */
  ownBytes: number;
  /** What they hold of the engine's memory. */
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
      // A connection that has stopped never asks for the answer, and its calls must count as unread too.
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
    // The wire has the message from here on, and lets go of it once it is encoded.
    made.message = {};
    return { message, fields };
  }

  encoded(bytes: number): void {
    holdUntilRead(this.meter, bytes, this.#made);
  }
}

/**
 * A call that only reads lets go of an answer that has no room, waits its turn, and is run again. Any other call keeps
 * its answer meanwhile, since that may not be refused: it is a record that the engine holds anyway.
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
      // An answer that is ready is sized at once, before other calls of the same moment make theirs.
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
    // A function that waits keeps its variables alive.
    given = answer = undefined;
    meter.discarded(bytes);
    await waiting;
  }
}

/** An error would say that the call had no effect, so with no room at all it ends as if its answer were lost. */
async function keepUntilRoom(answer: SizedAnswer, bytes: number, meter: Meter): Promise<SizedAnswer> {
  try {
    await meter.reserveAnswer(bytes);
  } catch {
    if (!meter.call.closed) meter.hangUp();
  }
  return answer;
}

/** Charges for an answer whose small part has been encoded, until its caller has read it. */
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

/** About the most that a message takes in JSON, which is its longest form. */
function encodedBytes(value: unknown): number {
  if (typeof value === "string") return value.length > 16 && /[^ -~]/.test(value) ? 6 * value.length : value.length;
  if (typeof value !== "object" || value === null) return 8;
  if (value instanceof Uint8Array) return Math.ceil((value.length * 4) / 3);
  let bytes = 0;
  if (Array.isArray(value)) for (const item of value) bytes += 4 + encodedBytes(item);
  else for (const name in value) bytes += 4 + name.length + encodedBytes(value[name as keyof object]);
  return bytes;
}
