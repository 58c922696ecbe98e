import type { Call } from "../engine/call.ts";
import type { Engine } from "../engine/engine.ts";
import { Fault, limitFacts } from "../fault.ts";
import { noteReadBytes } from "./read-garbage.ts";

/** A message this small is taken even when the budget is spent, so that Cancel and Ack always get through. */
const ALWAYS_TAKEN_BYTES = 64 * 1024;
/** After a call's first message, later ones carry input that its credit has promised room for. */
const PROMISED_BYTES = 4 * 1024 * 1024;
/** All that is taken unasked while half-sent messages fill a whole budget, so that no number of calls passes it by far. */
const LAST_RESORT_BYTES = 1024;
/**
 * A message must end in one period of the silence limit, unless its connection has brought this much in it: it may
 * be waiting its turn behind other calls' data.
 */
const PROGRESS_BYTES = 64 * 1024;
export const ENVELOPE_BYTES = 5;

/** How many bytes of requests each connection has brought. */
const traffic = new WeakMap<object, { bytes: number }>();

/** Bounds one call's request messages in size, memory and time, and charges the budget for its answer. */
export class Meter {
  /** Called when a message is overdue. */
  onStall: (fault: Fault) => void = () => {};
  #messageBytes = 0;
  #heldBytes = 0;
  #alwaysTaken = ALWAYS_TAKEN_BYTES;
  #deadline: NodeJS.Timeout | undefined;
  readonly #traffic: { bytes: number };

  constructor(
    private readonly engine: Engine,
    private readonly call: Call,
    connection: object,
  ) {
    this.#traffic = traffic.get(connection) ?? { bytes: 0 };
    traffic.set(connection, this.#traffic);
    this.#await();
    call.onClose(() => {
      this.#settle();
      engine.budget.add(-this.#heldBytes);
    });
  }

  /** Refuses a message by its announced size, before it is read. */
  expect(bytes: number): void {
    const max = this.engine.limits.maxMessageBytes;
    if (bytes <= max) return;
    const message = `the request has ${bytes} bytes or more, and max_message_bytes is ${max}: send the data in pieces`;
    throw new Fault("QUOTA_EXCEEDED", message, limitFacts("maxMessageBytes", max));
  }

  received(bytes: number): void {
    if (this.call.closed) return;
    noteReadBytes(bytes);
    const total = this.#messageBytes + bytes;
    this.expect(total - ENVELOPE_BYTES);
    const { budget } = this.engine;
    if (total > (budget.arriving < budget.limit ? this.#alwaysTaken : LAST_RESORT_BYTES))
      budget.admit(bytes, "this request");
    budget.add(bytes);
    budget.arriving += bytes;
    this.#messageBytes = total;
    this.#traffic.bytes += bytes;
  }

  /** A whole message is in. `stillHeld` keeps its charge until the call ends. */
  complete(stillHeld = false): void {
    const bytes = this.#messageBytes;
    this.#settle();
    this.#alwaysTaken = PROMISED_BYTES;
    if (stillHeld) this.hold(bytes);
  }

  /** Charges for memory that the call keeps until it ends. */
  hold(bytes: number): void {
    if (this.call.closed) return;
    this.#heldBytes += bytes;
    this.engine.budget.add(bytes);
  }

  #await(): void {
    const { silenceMs } = this.engine.limits;
    const before = this.#traffic.bytes;
    this.#deadline = setTimeout(() => {
      if (this.#traffic.bytes - before >= PROGRESS_BYTES) return this.#await();
      this.onStall(
        new Fault(
          "TIMED_OUT",
          `the request made too little progress in ${silenceMs} ms`,
          limitFacts("silenceMs", silenceMs),
        ),
      );
    }, silenceMs).unref();
  }

  #settle(): void {
    clearTimeout(this.#deadline);
    this.#deadline = undefined;
    this.engine.budget.add(-this.#messageBytes);
    this.engine.budget.arriving -= this.#messageBytes;
    this.#messageBytes = 0;
  }
}
