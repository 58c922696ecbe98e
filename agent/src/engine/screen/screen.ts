// A terminal's screen. It is kept as a checkpoint, which draws the screen as it was at some cursor, and the log from there.
//
// No emulator runs as output arrives. One is made for a moment when somebody asks for the screen, when the log after the
// checkpoint has grown long, or when the program may be waiting for an answer. All that it starts from is in the shared
// memory, so a new serving process has nothing to recover.
import { endOfPrinting } from "@guestwire/protocol/terminal";
import type { Call } from "../../call.ts";
import type { Emulator } from "../../emulator/emulator.ts";
import type { TerminalSize } from "../../emulator/terminal-size.ts";
import { log } from "../../log.ts";
import type { Budget } from "../../memory/budget.ts";
import type { Slot } from "../../memory/slots.ts";
import type { SharedValues } from "../../memory/values.ts";
import type { LogHold, StreamedOutput } from "../output/streamed.ts";
import type { Ownership } from "../ownership.ts";
import type { ExecutionRecord } from "../record.ts";
import type { SentOutput } from "../sent-output.ts";
import { SLOT } from "../slot-layout.ts";
import { type Checkpoint, SavedScreen } from "./checkpoint.ts";
import { Replay, withReplayMemory } from "./replay.ts";

/** How much output brings a new checkpoint. They are costly, so they are rare unless the caller wants a short log. */
const INTERVAL = { timesRetained: 4, minBytes: 1024 * 1024, maxBytes: 8 * 1024 * 1024 };
/** After this much more, the program waits for the checkpoint. */
const OVERDUE_BYTES = 2 * 1024 * 1024;
/** What is read at most. A program that exits can leave a little more than is overdue. */
const MAX_REPLAY_BYTES = INTERVAL.maxBytes + 2 * OVERDUE_BYTES;
/** A replay for another purpose leaves a checkpoint if it had this much to read. */
const WORTH_SAVING_BYTES = 256 * 1024;
/** A checkpoint of this size is kept however short of memory the agent is. */
const SMALL_CHECKPOINT_BYTES = 32 * 1024;
/** JSON's escapes and the shared values' slack make a checkpoint this much larger. */
const CHECKPOINT_COST = 4;
/** A program counts as waiting for the answers to the queries in this much of the log's end, if it has printed no text since. */
const QUERY_BYTES = 1024;
const QUERY_PAUSE_MS = 20;
/** The ends of the queries that the emulator answers: of the cursor's place, the terminal's kind, and a mode. */
const QUERY = /\[[?>]?\d*(?:[nc]|\$p)/;

export interface DrawRequest {
  cols: number | undefined;
  rows: number | undefined;
  scrollbackLines: number | undefined;
  /** The owner is asking, and its terminal will not see the output so far. */
  forOwner: boolean;
}

export interface Drawing extends TerminalSize {
  drawing: Buffer;
  cursor: number;
}

/** The parts of an execution that its screen uses. */
export interface ScreenHost {
  readonly record: ExecutionRecord;
  readonly slot: Slot;
  readonly active: boolean;
  readonly ownership: Ownership;
  readonly sent: SentOutput;
  readonly run: { resume(): void; answerQueries(answers: string): void } | undefined;
  changed(): void;
}

export class Screen implements LogHold {
  readonly #saved: SavedScreen;
  /** The end of the queue of replays, which run one at a time. */
  #lastReplay: Promise<unknown> = Promise.resolve();
  #checkpointDue: "no" | "yes" | "at the very end" = "no";
  #queryTimer: NodeJS.Timeout | undefined;
  #searchedTo = 0;
  /** Once the program has ended, nothing is kept for the screen: it is drawn from what history there is. */
  #ended = false;

  constructor(
    private readonly execution: ScreenHost,
    private readonly output: StreamedOutput,
    private readonly budget: Budget,
    values: SharedValues,
  ) {
    this.#saved = new SavedScreen(values, execution.slot);
    if (execution.active) output.holdFor(this);
  }

  get neededFrom(): number {
    return Math.max(this.#saved.cursor, this.output.retainedFrom);
  }

  get full(): boolean {
    return this.#unsavedBytes >= this.#intervalBytes + OVERDUE_BYTES;
  }

  get #intervalBytes(): number {
    return Math.min(Math.max(INTERVAL.timesRetained * this.output.retainBytes, INTERVAL.minBytes), INTERVAL.maxBytes);
  }

  get #unsavedBytes(): number {
    return this.output.end - this.neededFrom;
  }

  get #size(): TerminalSize {
    return this.execution.record.terminal as TerminalSize;
  }

  hurry(): void {
    this.#checkpointSoon("at the very end");
  }

  /** To be called after every change of the execution. */
  update(): void {
    if (this.#ended) return;
    if (!this.execution.active) this.#end();
    else if (this.#unsavedBytes >= this.#intervalBytes) this.#checkpointSoon("yes");
    if (this.#ended || this.execution.ownership.owned || this.#searchedTo === this.output.end) return;
    this.#searchedTo = this.output.end;
    this.#queryTimer ??= setTimeout(() => this.#answerIfWaiting(), QUERY_PAUSE_MS).unref();
    this.#queryTimer.refresh();
  }

  /** To be called before the record has the new size. */
  noteResize(size: TerminalSize): void {
    const before = this.#size;
    if (size.cols !== before.cols || size.rows !== before.rows)
      this.#saved.noteResize(before, { ...size, cursor: this.output.end });
  }

  /** An owner's stream is over. The queries that it was sent were for its terminal to answer. */
  leaveQueriesToOwner(): void {
    this.#settleQueriesTo(this.execution.sent.toOwner);
  }

  draw(request: DrawRequest, call: Call): Promise<Drawing | undefined> {
    const window = { cols: request.cols ?? this.#size.cols, rows: request.rows ?? this.#size.rows };
    const finish = (emulator: Emulator, end: number): Drawing => {
      emulator.resize({ cols: request.cols ?? emulator.size.cols, rows: request.rows ?? emulator.size.rows });
      const drawing = emulator.draw(request.scrollbackLines);
      const { size, unfinished } = emulator;
      const cursor = end - unfinished.length;
      if (cursor >= this.output.retainedFrom && this.#read(cursor, end) === unfinished)
        return { ...size, drawing, cursor };
      // The log cannot give the start of the sequence that it ends in, so the drawing does.
      return { ...size, drawing: Buffer.concat([drawing, Buffer.from(unfinished, "latin1")]), cursor: end };
    };
    const { epoch } = this.execution.ownership;
    const answers = (): boolean => request.forOwner && this.execution.ownership.epoch === epoch;
    return this.#inTurn(async () => (call.closed ? undefined : this.#replay({ answers, window, finish })));
  }

  discard(): void {
    this.#end();
    this.#saved.discard();
  }

  #end(): void {
    this.#ended = true;
    clearTimeout(this.#queryTimer);
    this.#saved.deleteCheckpoint();
    this.output.holdFor(undefined);
  }

  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    const result = this.#lastReplay.then(work);
    const ignore = (): void => {};
    this.#lastReplay = result.then(ignore, ignore);
    return result;
  }

  #checkpointSoon(due: "yes" | "at the very end"): void {
    const underWay = this.#checkpointDue !== "no";
    if (this.#checkpointDue !== "at the very end") this.#checkpointDue = due;
    if (underWay) return;
    void this.#inTurn(async () => {
      try {
        if (!this.#ended) await this.#replay({ answers: () => false, finish: () => {} });
      } catch (error) {
        // The program must not be held up for ever by a screen that cannot be kept.
        log("error", "screen-lost", { id: this.execution.record.id, error: String(error) });
        if (!this.#ended) this.#saved.saveCheckpoint({ ...this.#size, cursor: this.output.end, drawing: "" });
      }
      this.#checkpointDue = "no";
      this.#afterCheckpoint();
    });
  }

  #afterCheckpoint(): void {
    if (this.#ended) return;
    this.output.holdFor(this);
    this.execution.run?.resume();
    this.execution.changed();
  }

  /** With no owner there is no terminal to answer, and the program would wait for ever. */
  #answerIfWaiting(): void {
    const { ownership, record } = this.execution;
    const { end } = this.output;
    if (ownership.owned || !QUERY.test(this.#read(this.#startOfQueries(end), end))) return;
    const { epoch } = ownership;
    const answers = (): boolean => !ownership.owned && ownership.epoch === epoch;
    this.#inTurn(() => this.#replay({ answers, finish: () => {} })).catch((error) =>
      log("error", "query-unanswered", { id: record.id, error: String(error) }),
    );
  }

  #startOfQueries(end: number): number {
    const from = Math.max(end - QUERY_BYTES, this.neededFrom);
    const settledTo = Math.min(this.execution.slot.get(SLOT.queriesSettledTo), end);
    return Math.max(from + endOfPrinting(this.#read(from, end)), settledTo);
  }

  #settleQueriesTo(cursor: number): void {
    const { slot } = this.execution;
    slot.set(SLOT.queriesSettledTo, Math.max(slot.get(SLOT.queriesSettledTo), cursor));
  }

  /** Brings an emulator to the end of the log, and gives it to `finish`. */
  #replay<T>(job: {
    answers(): boolean;
    window?: TerminalSize;
    finish(emulator: Emulator, end: number): T;
  }): Promise<T> {
    const sizes = [this.#size, ...this.#saved.sizes, job.window ?? this.#size];
    const outputBytes = Math.min(this.#unsavedBytes, MAX_REPLAY_BYTES);
    return withReplayMemory(this.budget, { sizes, outputBytes }, async () => {
      const { end } = this.output;
      const from = this.#startingPoint();
      const queriesFrom = this.#checkpointDue === "at the very end" && !job.answers() ? end : this.#startOfQueries(end);
      const replay = new Replay(from, this.#read(from.cursor, end), [
        ...this.#saved.sizes,
        { ...this.#size, cursor: end },
      ]);
      const { emulator } = replay;
      try {
        // A checkpoint stops short of the queries, so that a later replay can still answer them.
        await replay.advanceTo(queriesFrom);
        if (this.#checkpointDue !== "no" || queriesFrom - from.cursor >= WORTH_SAVING_BYTES)
          this.#save(emulator, queriesFrom);
        let answers = "";
        emulator.onAnswer = (answer) => {
          answers += answer;
        };
        await replay.advanceTo(end);
        if (job.answers() && this.execution.slot.get(SLOT.queriesSettledTo) <= queriesFrom) {
          // First, so that no kill can bring an answer twice.
          this.#settleQueriesTo(end);
          if (answers) this.execution.run?.answerQueries(answers);
        }
        return job.finish(emulator, end);
      } finally {
        emulator.dispose();
      }
    });
  }

  #startingPoint(): Checkpoint {
    const { checkpoint, sizes } = this.#saved;
    const { retainedFrom, end } = this.output;
    if (checkpoint && checkpoint.cursor >= retainedFrom) return checkpoint;
    const cursor = Math.max(retainedFrom, end - MAX_REPLAY_BYTES);
    const size = sizes.findLast((size) => size.cursor <= cursor) ?? sizes[0] ?? this.#size;
    return { ...size, cursor, drawing: "" };
  }

  #save(emulator: Emulator, cursor: number): void {
    if (this.#ended) return;
    const fits = (bytes: number): boolean =>
      bytes <= SMALL_CHECKPOINT_BYTES || this.budget.hasFree(CHECKPOINT_COST * bytes, "result");
    const drawing = emulator.draw(undefined, fits).toString("latin1") + emulator.unfinished;
    this.#saved.saveCheckpoint({ ...emulator.size, cursor, drawing });
    this.#afterCheckpoint();
  }

  #read(from: number, to: number): string {
    const piece = from < to ? this.output.piece(from, to, to - from) : undefined;
    return piece?.kind === "output" ? Buffer.concat(piece.views).toString("latin1") : "";
  }
}
