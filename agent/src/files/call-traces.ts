// A trace tells the next serving process how far one system call got before a kill. The worker thread that makes the
// call writes the trace to the shared memory: the status of a path just before the call, and the call's result just
// after it.
import { FileStatus } from "@guestwire/linux";
import type { Budget } from "../memory/budget.ts";
import type { ByteQueue } from "../memory/byte-queue.ts";
import { PAGE_BYTES } from "../memory/pages.ts";

const TRACE_BYTES = 2 * FileStatus.BYTES;
/**
 * Marks a result that has not been stored yet. No traced call returns a positive number, except the writes of
 * append.ts, which uses its own marker.
 */
const NOT_YET = 1;
const MARKS_AT = FileStatus.BYTES + 8;
/** The most files that one trace can cover. */
export const MAX_MARKS = 128;

export class CallTrace {
  readonly before: FileStatus;
  /** The result of the stat that filled `before`, and the result of the traced call itself. */
  readonly words: { stat: Int32Array; call: Int32Array };
  /** For a step that creates many files, one byte of progress for each: see `LinkTrace`. */
  readonly marks: Uint8Array;

  constructor(
    /** The trace's offset in its ledger in the shared memory. */
    readonly at: number,
    memory: Buffer,
  ) {
    const word = (index: number): Int32Array =>
      new Int32Array(memory.buffer, memory.byteOffset + FileStatus.BYTES + 4 * index, 1);
    this.before = new FileStatus(memory.subarray(0, FileStatus.BYTES));
    this.words = { stat: word(0), call: word(1) };
    this.marks = memory.subarray(MARKS_AT, MARKS_AT + MAX_MARKS);
  }

  get begun(): boolean {
    return this.words.stat[0] !== NOT_YET;
  }

  /** Whether anything was at the path when the call began. */
  get found(): boolean {
    return this.words.stat[0] === 0;
  }

  get result(): number | undefined {
    return this.words.call[0] === NOT_YET ? undefined : this.words.call[0];
  }
}

/** Allocates traces in the shared memory, and reuses those that are returned. */
export class CallTraces {
  #free: CallTrace[] = [];
  #inUse = 0;

  /**
   * `inherited` holds the offsets of the traces that an earlier serving process left in use. Each must later be passed
   * to `give`.
   */
  constructor(
    private readonly ledger: ByteQueue,
    private readonly budget: Budget,
    inherited: Set<number>,
  ) {
    for (let at = ledger.start; at < ledger.end; at += TRACE_BYTES)
      if (!inherited.has(at)) this.#free.push(this.at(at));
    this.#count(inherited.size);
  }

  at(offset: number): CallTrace {
    return new CallTrace(offset, this.ledger.views(offset, offset + TRACE_BYTES)[0] as Buffer);
  }

  take(): CallTrace {
    this.#count(1);
    const trace = this.#free.pop() ?? this.#add();
    trace.words.stat[0] = trace.words.call[0] = NOT_YET;
    trace.marks.fill(0);
    return trace;
  }

  /** Returns a trace for reuse. No stored progress may refer to it any more. */
  give(trace: CallTrace): void {
    this.#free.push(trace);
    this.#count(-1);
    if (this.#inUse > 0 || this.ledger.length <= PAGE_BYTES) return;
    this.#free = [];
    this.ledger.dropTo(this.ledger.end);
  }

  #add(): CallTrace {
    this.ledger.append(new Uint8Array(TRACE_BYTES));
    return this.at(this.ledger.end - TRACE_BYTES);
  }

  #count(more: number): void {
    this.#inUse += more;
    this.budget.add(more * TRACE_BYTES);
  }
}
