// Records in the shared memory how far each file change has got, so that the next serving process can finish it (see
// recover.ts).
//
// Every change has one commit point: a step before which the change can safely be started again, and after which it
// must not be. That step is stored just before it is taken, along with a trace in which the worker thread records the
// system call's result (see call-traces.ts). A change that uses a hidden temporary name also stores a note of it (see
// notes.ts).
//
// The types here are stored as JSON, and a later release reads them after an upgrade, so their keys must not change.

import { randomBytes } from "node:crypto";
import { type ByteString, type Credentials, FileStatus } from "@guestwire/linux";
import type { Budget } from "../memory/budget.ts";
import type { SharedMemory } from "../memory/shared-memory.ts";
import { type CallTrace, CallTraces } from "./call-traces.ts";
import type { Change } from "./change-results.ts";
import type { Note, Notes } from "./notes.ts";
import type { StoredTime } from "./stored-time.ts";

const KEY_PREFIX = "file-change/";
const TOUCH_EVERY_MS = 1000;
/** Only this prefix of a struct statx is used, so only it is stored. */
const STATUS_BYTES = 144;

/** A file that a write has put in place. */
export interface Written {
  path: ByteString;
  /** The file's status, as `packStatus` encodes it. */
  status: string;
  sync: boolean;
  /** True if another program appended at the same time, so that `status` includes its bytes too. */
  overtaken?: boolean;
  /** How many occurrences an Edit replaced. */
  replaced?: number;
}

/** The source of a move between file systems, which is removed once its copy is in place. */
export interface Moved {
  path: ByteString;
  to: ByteString;
  identity: string;
  /** The source's version. Absent for a directory, because removing its entries changes its version. */
  version?: string;
}

/** A commit point that is one system call on `path`. */
export type TracedStep = { path: ByteString } & (
  | { kind: "link"; written: Written }
  | { kind: "rename"; to: ByteString; written?: Written; moved?: Moved }
  | { kind: "make-directory"; mode: number }
  | { kind: "make-symlink"; modifiedAt?: StoredTime }
  | { kind: "set-attributes"; mode?: number; modifiedAt?: StoredTime }
  | { kind: "remove"; moved?: Moved }
);

/** The commit points of many writes on the batch fast path. Each has its own id, and links one new file into place. */
export interface NewFilesStep {
  kind: "new-files";
  ids: string[];
  paths: ByteString[];
}

/** The write of one piece of an append to the file at `path`. The change's note names the staged content. */
export interface AppendStep {
  kind: "append";
  path: ByteString;
  identity: string;
  /** The file's size before the append. */
  start: number;
  /** The size of the whole content, and how much of it is in the file already. */
  size: number;
  done: number;
  sync: boolean;
  /** True if the append has failed, and the bytes that it added are being truncated away. */
  undoing?: boolean;
}

export type Step =
  | TracedStep
  | NewFilesStep
  | AppendStep
  /** The in-place copy that the change's note describes has begun. */
  | { kind: "copy"; replaced?: number }
  /** The change has been committed. Any work that remains is safe to repeat. */
  | { kind: "made"; written?: Written; moved?: Moved }
  | { kind: "unknown" };

interface StoredProgress extends Pick<Change, "id" | "subject" | "describesFile"> {
  credentials?: Credentials;
  step?: Step;
  traceAt?: number;
  note?: Note;
  /**
   * When the in-place copy was last known to be running. This is wall-clock time, so that it can be compared with file
   * times.
   */
  activeAt?: number;
}

/** Holds the progress records of all changes. */
export class ProgressStore {
  readonly traces: CallTraces;
  /** The records of the changes that were running when an earlier serving process died. */
  readonly inherited: Progress[];
  readonly #namePrefix = randomBytes(6).toString("hex");
  #count = 0;

  constructor(
    readonly memory: SharedMemory,
    budget: Budget,
    /** Absent if the agent has no state directory. */
    readonly notes: Notes | undefined,
  ) {
    const stored = memory.values.entries<StoredProgress>(KEY_PREFIX);
    const traced = new Set(stored.flatMap(([, { traceAt }]) => traceAt ?? []));
    this.traces = new CallTraces(memory.ledger("file-call-traces"), budget, traced);
    this.inherited = stored.map(([key, progress]) => new Progress(this, key.slice(KEY_PREFIX.length), progress));
  }

  /** Creates a change's record. Nothing is written to the shared memory until its first step or note. */
  begin(change: Change, credentials: Credentials | undefined): Progress {
    const { id, subject, describesFile } = change;
    return new Progress(this, this.#namePrefix + this.#count++, { id, subject, describesFile, credentials });
  }
}

export class Progress {
  trace: CallTrace | undefined;
  #touching: NodeJS.Timeout | undefined;

  constructor(
    private readonly store: ProgressStore,
    /** The record's key. It is also the file name of its note in the state directory. */
    readonly name: string,
    readonly stored: StoredProgress,
  ) {
    if (stored.traceAt !== undefined) this.trace = store.traces.at(stored.traceAt);
  }

  /** Stores a step that is about to be taken, and returns the trace that its system call must fill in. */
  beginStep(step: TracedStep | NewFilesStep | AppendStep): CallTrace {
    const trace = this.store.traces.take();
    this.reach(step, trace);
    return trace;
  }

  /** Stores the step that the change has reached. Undefined means that the change has not been made. */
  reach(step: Step | undefined, trace?: CallTrace): void {
    const earlier = this.trace;
    this.trace = trace;
    this.#update({ step, traceAt: trace?.at });
    if (earlier) this.store.traces.give(earlier);
  }

  /**
   * Records the change's temporary file, so that it can be cleaned up after a crash. This replaces any earlier note.
   */
  note(note: Note): void {
    this.#update({ note, activeAt: Date.now() });
    this.store.notes?.add(this.name, { ...note, credentials: this.stored.credentials });
    if (!note.into) return;
    this.#touching ??= setInterval(() => {
      this.#update({ activeAt: Date.now() });
      this.store.notes?.touch(this.name);
    }, TOUCH_EVERY_MS).unref();
  }

  /** Call this once the hidden file has been removed. */
  dropNote(): void {
    clearInterval(this.#touching);
    this.#touching = undefined;
    if (!this.stored.note) return;
    this.store.notes?.remove(this.name);
    // The copy in the shared memory may stay until the next update, because removing the hidden file again is harmless.
    this.stored.note = undefined;
  }

  /** Deletes the record. The change's result must have been stored before this. */
  end(): void {
    this.dropNote();
    this.store.memory.values.delete(KEY_PREFIX + this.name);
    if (this.trace) this.store.traces.give(this.trace);
    this.trace = undefined;
  }

  #update(changes: Partial<StoredProgress>): void {
    this.store.memory.values.set(KEY_PREFIX + this.name, Object.assign(this.stored, changes));
  }
}

export function packStatus({ bytes }: FileStatus): string {
  return bytes.toString("base64", 0, STATUS_BYTES);
}

export function unpackStatus(text: string): FileStatus {
  return new FileStatus(Buffer.from(text, "base64"));
}
