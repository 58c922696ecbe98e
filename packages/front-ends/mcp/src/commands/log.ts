import type { ExecutionRecord, VM } from "@guestwire/client";
import type { Transcript } from "../output/transcript.ts";
import type { Position } from "./report.ts";

/** The emulator handles this much quickly, so a tool that checks its deadline between pieces still answers in time. */
export const PIECE_BYTES = 64 * 1024;
const PAGE_BYTES = 1024 * 1024;

/** Reads a command's log as an observer, which never holds the command back. */
export class LogReader implements Position {
  skippedBytes = 0;
  /** The bytes after the cursor that have been fetched and not yet consumed. */
  unread: Uint8Array = new Uint8Array();

  constructor(
    private readonly vm: VM,
    public record: ExecutionRecord,
    public cursor: number,
  ) {}

  /** Fetches more output if none is unread, waiting up to `waitMs` for it. Resolves with whether any is unread now. */
  async fetch(waitMs: number, signal: AbortSignal, maxBytes = PAGE_BYTES): Promise<boolean> {
    if (this.unread.length > 0) return true;
    const { cursor, vm } = this;
    const holdMs = Math.min(Math.max(0, Math.ceil(waitMs)), vm.info.limits.maxWaitMs);
    const page = await vm.executions.readOutput(this.record.id, { cursor, waitMs: holdMs, maxBytes, signal });
    this.record = page.record;
    this.unread = Buffer.concat(page.events.map((event) => event.bytes));
    this.cursor = page.cursor - this.unread.length;
    this.skippedBytes += this.cursor - cursor;
    return this.unread.length > 0;
  }

  async refresh(signal: AbortSignal): Promise<void> {
    this.record = await this.vm.executions.get(this.record.id, { signal });
  }

  /** Moves the cursor past up to `length` unread bytes, and writes them to the transcript. */
  copyTo(transcript: Transcript, length = PIECE_BYTES): Promise<void> {
    const piece = this.unread.subarray(0, Math.min(length, PIECE_BYTES));
    this.unread = this.unread.subarray(piece.length);
    this.cursor += piece.length;
    return transcript.write(piece);
  }
}
