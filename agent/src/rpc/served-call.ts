import type { LimitValues } from "@guestwire/protocol";
import { MAX_TIMER_MS } from "../clock.ts";
import type { Answer, Reply } from "./answers/answer.ts";
import { EventsAnswer } from "./answers/events.ts";
import { StreamAnswer } from "./answers/stream.ts";
import { holdUntilRead, UnaryAnswer } from "./answers/unary.ts";
import { CALLER_LEFT, DEADLINE_PASSED, RpcStatus, toStatus, UNKNOWN_METHOD } from "./errors.ts";
import { type RequestForm, RequestReader, type RequestSource } from "./incoming/request-reader.ts";
import type { Meter } from "./metering/meter.ts";
import type { Route } from "./route.ts";

/** About how many bytes an encoded error takes in addition to its message. */
const STATUS_OVERHEAD_BYTES = 512;

/**
 * One call, on any wire. The wire pushes the request's bytes in, and pulls the answer's messages out when it can send
 * them. So a caller that stops reading ties up one message, and no queue.
 */
export class ServedCall {
  /** Called when `next` may have something new. */
  onWake: () => void = () => {};
  /** Called when the deadline has passed. The wire should drop any message that is still waiting to be sent. */
  onExpire: () => void = () => {};
  #answer: Answer | undefined;
  #request: RequestReader | undefined;
  #ending: RpcStatus | "end" | undefined;
  #deadline: NodeJS.Timeout | undefined;

  constructor(
    readonly route: Route | undefined,
    readonly meter: Meter,
    private readonly limits: LimitValues,
  ) {
    if (meter.refusal || !route) this.#fail(meter.refusal ?? UNKNOWN_METHOD);
    meter.onClose(() => {
      this.clearDeadline();
      this.#ending ??= CALLER_LEFT;
      this.onWake();
    });
  }

  /** Whether all of a successful answer has been handed to the wire. */
  get succeeded(): boolean {
    return this.#ending === "end";
  }

  /** How many bytes of output are waiting to be sent. */
  get backlog(): number {
    return this.#answer?.backlog ?? 0;
  }

  setDeadline(timeoutMs: number): void {
    if (this.meter.closed) return;
    if (timeoutMs > 0) {
      const leftMs = timeoutMs - MAX_TIMER_MS;
      this.#deadline = setTimeout(() => this.setDeadline(leftMs), Math.min(timeoutMs, MAX_TIMER_MS));
    } else {
      this.#fail(DEADLINE_PASSED);
      this.onExpire();
      this.meter.call.close();
    }
  }

  /** Cancels the deadline. A wire calls this once it is committed to sending the answer. */
  clearDeadline(): void {
    clearTimeout(this.#deadline);
  }

  /**
   * Starts the call. Returns the reader to push the request's bytes into, or undefined if the call has failed already.
   */
  read(source: RequestSource, form: Omit<RequestForm, "schema" | "single">): RequestReader | undefined {
    const { route, meter } = this;
    if (!route || this.#ending) return undefined;
    const wake = (): void => this.onWake();
    if (route.kind === "unary") this.#answer = new UnaryAnswer(route, meter, wake);
    else if (route.kind === "stream") this.#answer = new StreamAnswer(route, meter, wake);
    else this.#answer = new EventsAnswer(route.open(meter.call), meter, wake);
    const { input: schema, methodKind } = route.method;
    const whole = { ...form, schema, single: methodKind !== "bidi_streaming" };
    this.#request = new RequestReader(source, meter, this.limits, whole, this.#answer, (error) => this.#fail(error));
    this.#request.start();
    return this.#request;
  }

  /**
   * Returns the next reply, the call's final status, or undefined if nothing is ready. Calling it also releases the
   * bytes of the previous reply.
   */
  next(maxOutputBytes: number): Reply | RpcStatus | "end" | undefined {
    if (this.#ending) return this.#ending;
    try {
      const reply = this.#answer?.next(maxOutputBytes);
      if (reply !== "end") return reply;
      this.#ending = reply;
      this.#request?.stop();
    } catch (error) {
      this.#fail(error);
    }
    return this.#ending;
  }

  /** Reports the encoded size of the last reply, not counting its large fields. */
  encoded(bytes: number): void {
    this.#answer?.encoded?.(bytes);
  }

  #fail(error: unknown): void {
    if (this.#ending) return;
    const status = toStatus(error instanceof RpcStatus ? error : (this.#answer?.explain?.(error) ?? error));
    this.#ending = status;
    this.#request?.stop();
    holdUntilRead(this.meter, 2 * status.message.length + STATUS_OVERHEAD_BYTES);
    this.onWake();
  }
}
