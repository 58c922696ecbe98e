// The screen of a terminal. It is stored as a checkpoint, which draws the screen as it was at some cursor, plus the log
// from that cursor on.
//
// No emulator runs while output arrives. One is created briefly, to replay the log onto the checkpoint, in three cases:
// a caller asks for the screen; the log after the checkpoint has grown long; or the program may be waiting for the
// answer to a query, such as for the cursor's position, and has no owner whose terminal could give it. A replay starts
// only from what is in the shared memory, so a new serving process has nothing to recover.
import { endOfPrinting } from "@guestwire/protocol/terminal";
import type { Call } from "../../call.ts";
import type { Emulator } from "../../emulator/emulator.ts";
import type { TerminalSize } from "../../emulator/terminal-size.ts";
import { log } from "../../log.ts";
import type { Budget } from "../../memory/budget.ts";
import type { Slot } from "../../memory/slots.ts";
import type { SharedValues } from "../../memory/values.ts";
import type { LogPin, StreamedOutput } from "../output/streamed.ts";
import type { Ownership } from "../ownership.ts";
import type { ExecutionRecord } from "../record.ts";
import type { SentOutput } from "../sent-output.ts";
import { SLOT } from "../slot-layout.ts";
import { type Checkpoint, SavedScreen } from "./checkpoint.ts";
import { Replay, withReplayMemory } from "./replay.ts";

/**
 * How much output makes a new checkpoint due: a multiple of what the log retains anyway, within these bounds.
 * Checkpoints are costly, so they are rare unless the caller has asked for a short log.
 */
const INTERVAL = { timesRetained: 4, minBytes: 1024 * 1024, maxBytes: 8 * 1024 * 1024 };
/** Once a checkpoint is overdue by this much output, the program is blocked until it has been made. */
const OVERDUE_BYTES = 2 * 1024 * 1024;
/** The most output that one replay reads. It allows for the pipe that is drained when an overdue program exits. */
const MAX_REPLAY_BYTES = INTERVAL.maxBytes + 2 * OVERDUE_BYTES;
/** A replay that was made for another purpose also saves a checkpoint if it had at least this much output to read. */
const WORTH_SAVING_BYTES = 256 * 1024;
/** A checkpoint of this size is kept however short of memory the agent is. */
const SMALL_CHECKPOINT_BYTES = 32 * 1024;
/**
 * A saved checkpoint takes up to this many times its size, because of JSON's escapes and the slack of the shared
 * values.
 */
const CHECKPOINT_COST = 4;
/**
 * A query counts as unanswered only if it lies within this many bytes of the log's end, and no text was printed after
 * it.
 */
const QUERY_BYTES = 1024;
/** The output must pause for this long before it is searched for queries. */
const QUERY_PAUSE_MS = 20;
/**
 * Matches the queries that the emulator answers, without their ESC: for the cursor's position, the kind of terminal,
 * and a mode.
 */
const QUERY = /\[[?>]?\d*(?:[nc]|\$p)/;

export interface DrawRequest {
  cols: number | undefined;
  rows: number | undefined;
  scrollbackLines: number | undefined;
  /**
   * The owner is asking. Its terminal will never see the queries in the output so far, so the emulator has to answer
   * them.
   */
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

export class Screen implements LogPin {
  readonly #saved: SavedScreen;
  /** Replays run one at a time, and each new replay is chained onto this promise. */
  #lastReplay: Promise<unknown> = Promise.resolve();
  /** "to the end" makes the checkpoint cover unanswered queries too, so that the whole log can be freed. */
  #checkpointDue: "no" | "yes" | "to the end" = "no";
  #queryTimer: NodeJS.Timeout | undefined;
  #searchedTo = 0;
  /**
   * Once the execution has ended, there is no checkpoint and no pin on the log. The screen is drawn from the history
   * that remains.
   */
  #ended = false;

  constructor(
    private readonly execution: ScreenHost,
    private readonly output: StreamedOutput,
    private readonly budget: Budget,
    values: SharedValues,
  ) {
    this.#saved = new SavedScreen(values, execution.slot);
    if (execution.active) output.setPin(this);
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

  catchUp(): void {
    this.#checkpointSoon("to the end");
  }

  /** Call this after every change of the execution. */
  update(): void {
    if (this.#ended) return;
    if (!this.execution.active) this.#end();
    else if (this.#unsavedBytes >= this.#intervalBytes) this.#checkpointSoon("yes");
    if (this.#ended || this.execution.ownership.owned || this.#searchedTo === this.output.end) return;
    this.#searchedTo = this.output.end;
    this.#queryTimer ??= setTimeout(() => this.#answerIfWaiting(), QUERY_PAUSE_MS).unref();
    this.#queryTimer.refresh();
  }

  /** Call this before the record gets the new size. */
  noteResize(size: TerminalSize): void {
    const before = this.#size;
    if (size.cols !== before.cols || size.rows !== before.rows)
      this.#saved.noteResize(before, { ...size, cursor: this.output.end });
  }

  /**
   * Call this when an owner's stream has ended. The queries that it was sent were for the owner's terminal to answer,
   * so the emulator will not.
   */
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
      // The output ends in the middle of an escape sequence whose start the caller cannot read from the log, so the
      // drawing includes it.
      return { ...size, drawing: Buffer.concat([drawing, Buffer.from(unfinished, "latin1")]), cursor: end };
    };
    const { epoch } = this.execution.ownership;
    const answers = (): boolean => request.forOwner && this.execution.ownership.epoch === epoch;
    return this.#enqueue(async () => (call.closed ? undefined : this.#replay({ answers, window, finish })));
  }

  discard(): void {
    this.#end();
    this.#saved.discard();
  }

  #end(): void {
    this.#ended = true;
    clearTimeout(this.#queryTimer);
    this.#saved.deleteCheckpoint();
    this.output.setPin(undefined);
  }

  #enqueue<T>(work: () => Promise<T>): Promise<T> {
    const result = this.#lastReplay.then(work);
    const ignore = (): void => {};
    this.#lastReplay = result.then(ignore, ignore);
    return result;
  }

  #checkpointSoon(due: "yes" | "to the end"): void {
    const underWay = this.#checkpointDue !== "no";
    if (this.#checkpointDue !== "to the end") this.#checkpointDue = due;
    if (underWay) return;
    void this.#enqueue(async () => {
      try {
        if (!this.#ended) await this.#replay({ answers: () => false, finish: () => {} });
      } catch (error) {
        // Go on from a blank screen, so that a failing emulator does not block the program for ever.
        log("error", "screen-lost", { id: this.execution.record.id, error: String(error) });
        if (!this.#ended) this.#saved.saveCheckpoint({ ...this.#size, cursor: this.output.end, drawing: "" });
      }
      this.#checkpointDue = "no";
      this.#afterCheckpoint();
    });
  }

  #afterCheckpoint(): void {
    if (this.#ended) return;
    this.output.setPin(this);
    this.execution.run?.resume();
    this.execution.changed();
  }

  /**
   * Answers the terminal queries, such as a request for the cursor's position, at the end of the log. Normally the
   * owner's terminal answers them. With no owner, the program would wait for ever.
   */
  #answerIfWaiting(): void {
    const { ownership, record } = this.execution;
    const { end } = this.output;
    if (ownership.owned || !QUERY.test(this.#read(this.#startOfQueries(end), end))) return;
    const { epoch } = ownership;
    const answers = (): boolean => !ownership.owned && ownership.epoch === epoch;
    this.#enqueue(() => this.#replay({ answers, finish: () => {} })).catch((error) =>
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

  /**
   * Replays the log to its end, and passes the emulator to `finish`. On the way it saves a checkpoint if one is due,
   * and answers the program's queries if `answers` says so.
   */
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
      const queriesFrom = this.#checkpointDue === "to the end" && !job.answers() ? end : this.#startOfQueries(end);
      const replay = new Replay(from, this.#read(from.cursor, end), [
        ...this.#saved.sizes,
        { ...this.#size, cursor: end },
      ]);
      const { emulator } = replay;
      try {
        // The checkpoint is taken before the unanswered queries, so that a later replay still sees them and can answer
        // them.
        await replay.advanceTo(queriesFrom);
        if (this.#checkpointDue !== "no" || queriesFrom - from.cursor >= WORTH_SAVING_BYTES)
          this.#save(emulator, queriesFrom);
        let answers = "";
        emulator.onAnswer = (answer) => {
          answers += answer;
        };
        await replay.advanceTo(end);
        if (job.answers() && this.execution.slot.get(SLOT.queriesSettledTo) <= queriesFrom) {
          // The queries are marked as answered first, so that no kill can cause a second answer.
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
