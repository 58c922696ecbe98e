// Sends a program's input.
//
// Each write carries its offset, and the backend skips the bytes that it already has, so a write is safe to repeat. The
// client keeps every byte until the backend reports that it has accepted it. After a lost connection, it sends the rest
// again from the offset in the new stream's record.
//
// Four offsets describe the state. `written` counts the bytes that the application has given, `sent` those that have
// left on the present connection, and `accepted` those that the backend has reported. So accepted <= sent <= written.
// `limit` is the backend's credit: the offset up to which it accepts input without waiting. `sent` never passes it.
import { type InputState, ProcessService } from "@guestwire/protocol";
import { join } from "../convert/bytes.ts";
import { count } from "../convert/numbers.ts";
import { hasCode, VMError } from "../error.ts";
import { DEFAULT_HOLD_MS, POLL_PAUSE_MS } from "../executions.ts";
import { Deferred, optional, sleep } from "../waiting.ts";
import type { AttachControl, HandleContext } from "./handle-context.ts";
import { InputBufferPool } from "./input-buffer-pool.ts";

const MESSAGE_BYTES = 256 * 1024;
// A write of this size or more is sent as a message of its own, which costs less than copying it together with others.
const LARGE_WRITE_BYTES = 16 * 1024;
const CALL_BYTES = 1024 * 1024;
// This bounds the credit that is taken from an untrusted backend, and the writes that an application may queue without
// awaiting them.
const MAX_HELD_BYTES = 64 * 1024 * 1024;
// How long a write is repeated while the backend has no memory for it.
const ROOM_WAIT_MS = 120_000;

export class Input {
  readonly #context: HandleContext;
  readonly #pieces: { offset: number; bytes: Uint8Array }[] = [];
  readonly #buffers = new InputBufferPool();
  /** The writes that are waiting. Each is resolved once `#sent` reaches its offset. */
  readonly #writers: { offset: number; done: Deferred<void> }[] = [];
  #accepted = 0;
  #sent = 0;
  #written = 0;
  #limit = 0;
  /** The backend has reported the state of the input at least once. */
  #known = false;
  /** The backend has accepted the end of input. */
  #ended = false;
  /** Set once the application has ended the input. */
  #closing: Deferred<void> | undefined;
  #endSent = false;
  #failure: unknown;
  #calling = false;
  #holds = 0;
  #progress: Deferred<void> | undefined;

  constructor(context: HandleContext) {
    this.#context = context;
  }

  /** How much input the backend is known to have. The end of input counts as one more byte. */
  get position(): number {
    return this.#accepted + Number(this.#ended);
  }

  /** Whether `end` has been called. */
  get closing(): boolean {
    return this.#closing !== undefined;
  }

  /** Resolves once the bytes are on their way, which is at the pace that the program reads. */
  write(bytes: Uint8Array): Promise<void> {
    if (this.#failure) return Promise.reject(this.#failure);
    if (this.#closing || this.#ended) return Promise.reject(this.#error("INVALID_STATE", "has been ended"));
    if (this.#written - this.#sent > MAX_HELD_BYTES) {
      // Later writes must fail too, or the program would get input with a hole in it.
      this.fail(this.#error("QUOTA_EXCEEDED", `has over ${MAX_HELD_BYTES} bytes waiting: await each write`));
      return Promise.reject(this.#failure);
    }
    if (bytes.length === 0) return Promise.resolve();
    // The bytes are copied, since the application may reuse its buffer while they may still have to be sent again.
    for (let at = 0; at < bytes.length; at += MESSAGE_BYTES) {
      this.#pieces.push({
        offset: this.#written + at,
        bytes: this.#buffers.make(bytes.subarray(at, at + MESSAGE_BYTES)),
      });
    }
    this.#written += bytes.length;
    const done = new Deferred<void>();
    this.#writers.push({ offset: this.#written, done });
    this.#pump();
    return done.promise;
  }

  /** Resolves once the backend has all of the input, and its end. */
  end(): Promise<void> {
    this.#closing ??= new Deferred();
    this.#settleClosing();
    this.#pump();
    return this.#closing.promise;
  }

  /** Keeps later input back until `work` is over. */
  holdFor(work: Promise<unknown>): void {
    const release = (): void => {
      this.#holds--;
      this.#pump();
    };
    this.#holds++;
    work.then(release, release);
  }

  /**
   * Resolves once the backend has all the input that its credit allows. It switches to unary calls, which are answered
   * at once, whereas an Attach call reports input only as it renews the credit.
   */
  async flush(): Promise<void> {
    this.#context.route = "unary";
    this.#pump();
    const goal = Math.min(this.#written, this.#limit);
    const endDue = (): boolean => this.#closing !== undefined && !this.#ended && goal === this.#written;
    while (!this.#failure && (this.#accepted < goal || endDue())) {
      this.#progress ??= new Deferred();
      await this.#progress.promise;
    }
  }

  /** A new stream has begun: whatever the backend has not accepted is sent again. */
  restart(state: InputState | undefined): void {
    this.#sent = this.#accepted;
    this.#endSent = false;
    this.update(state);
  }

  /**
   * Takes in what the backend reports. An answer and an event may overtake each other, so an older state changes
   * nothing.
   */
  update(state: InputState | undefined): void {
    if (!state) {
      this.fail(this.#error("INVALID_STATE", "was not opened: start it with stdin: true"));
      return;
    }
    if (this.#failure) return;
    const offset = count(state.offset);
    // Any caller may write to an execution that has no owner. If none of our bytes are under way, we go on after
    // theirs.
    if (offset > this.#written && (!this.#known || this.#accepted === this.#written)) this.#written = offset;
    if (offset > this.#written) {
      this.fail(this.#error("INVALID_STATE", "is being written by another caller too"));
      return;
    }
    this.#known = true;
    this.#accepted = Math.max(this.#accepted, offset);
    this.#limit = Math.max(this.#limit, Math.min(Number(state.limit), offset + MAX_HELD_BYTES));
    this.#ended ||= state.ended;
    const kept = this.#pieces.findIndex((piece) => piece.offset + piece.bytes.length > this.#accepted);
    for (const { bytes } of this.#pieces.splice(0, kept < 0 ? this.#pieces.length : kept)) this.#buffers.recycle(bytes);
    this.#advance(this.#accepted);
    this.#settleClosing();
    if (state.closed) this.closedByProgram();
    this.#pump();
    this.#wake();
  }

  closedByProgram(): void {
    if (!this.#failure) this.fail(this.#error("IO_FAILED", "was closed by the program", "EPIPE"));
  }

  fail(error: unknown): void {
    this.#failure ??= error;
    this.#pieces.length = 0;
    for (const writer of this.#writers.splice(0)) writer.done.reject(this.#failure);
    this.#settleClosing();
    this.#wake();
  }

  #pump(): void {
    const { route } = this.#context;
    if (route === "redialling" || !this.#due()) return;
    if (route !== "unary") this.#sendOn(route);
    else if (!this.#calling) optional(this.#call());
  }

  #due(): boolean {
    if (this.#failure || this.#holds > 0) return false;
    return this.#accepted < this.#written || (this.#closing !== undefined && !this.#ended);
  }

  #sendOn(route: AttachControl): void {
    for (const last = Math.min(this.#written, this.#limit); this.#sent < last; ) {
      const length = Math.min(last - this.#sent, MESSAGE_BYTES);
      const parts = this.#between(this.#sent, this.#sent + length);
      const data = parts[0] && parts[0].length >= LARGE_WRITE_BYTES ? parts[0] : join(parts, length);
      route.write({ kind: { case: "input", value: { offset: BigInt(this.#sent), data } } }, data.length);
      this.#advance(this.#sent + data.length);
    }
    if (!this.#closing || this.#endSent || this.#sent < this.#written) return;
    this.#endSent = true;
    route.write({ kind: { case: "input", value: { offset: BigInt(this.#sent), eof: true } } });
  }

  async #call(): Promise<void> {
    const { channel, caller } = this.#context;
    let takenAt = performance.now();
    this.#calling = true;
    try {
      while (this.#due()) {
        const [from, before] = [this.#accepted, this.position];
        // If no credit is left, one byte is sent all the same. The backend holds that call until there is credit again.
        const to = Math.min(this.#written, from + CALL_BYTES, Math.max(this.#limit, from + 1));
        const data = join(this.#between(from, to), to - from);
        const request = { ...caller, offset: BigInt(from), data, eof: this.#closing && to === this.#written };
        try {
          const answer = await channel.call(ProcessService.method.writeInput, request, { holdMs: DEFAULT_HOLD_MS });
          this.update(answer.input);
          takenAt = performance.now();
        } catch (error) {
          // Two refusals are temporary. This handle's own detach may have overtaken the write, or the backend may be
          // short of memory. The offset makes it safe to send the write again.
          const detaching = this.#holds > 0 || request.ownerEpoch !== caller.ownerEpoch;
          const noRoom = hasCode(error, "QUOTA_EXCEEDED") && performance.now() - takenAt < ROOM_WAIT_MS;
          if (!noRoom && !(detaching && hasCode(error, "ALREADY_ATTACHED"))) throw error;
        }
        if (this.position === before && !this.#failure) await sleep(POLL_PAUSE_MS);
      }
    } catch (error) {
      this.fail(error);
    } finally {
      this.#calling = false;
    }
  }

  #between(from: number, to: number): Uint8Array[] {
    const parts: Uint8Array[] = [];
    for (let index = this.#pieces.findLastIndex((piece) => piece.offset <= from); ; index++) {
      const piece = this.#pieces[index];
      if (!piece || piece.offset >= to) return parts;
      parts.push(piece.bytes.subarray(Math.max(from - piece.offset, 0), to - piece.offset));
    }
  }

  #advance(sent: number): void {
    this.#sent = Math.max(this.#sent, sent);
    const waiting = this.#writers.findIndex((writer) => writer.offset > this.#sent);
    for (const writer of this.#writers.splice(0, waiting < 0 ? this.#writers.length : waiting)) writer.done.resolve();
  }

  // As with a pipe, closing succeeds after the program has gone, unless some input never reached it.
  #settleClosing(): void {
    const gone = this.#failure instanceof VMError && this.#failure.detail.errno === "EPIPE";
    if ((this.#ended || gone) && this.#accepted === this.#written) this.#closing?.resolve();
    else if (this.#failure) this.#closing?.reject(this.#failure);
  }

  #wake(): void {
    this.#progress?.resolve();
    this.#progress = undefined;
  }

  #error(code: VMError["code"], problem: string, errno?: string): VMError {
    const { id } = this.#context.caller;
    return new VMError(code, `the input of ${id} ${problem}`, {
      executionId: id,
      started: "yes",
      ...(errno && { errno }),
    });
  }
}
