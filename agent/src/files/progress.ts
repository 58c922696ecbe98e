// How far each file change has got, kept in the shared memory for the next serving process: see recover.ts.
//
// Every change has one deciding step, before which it can be begun afresh and after which it must not be. That step is
// stored just before it is taken. A change that uses a hidden name also stores a note of that.

import { randomBytes } from "node:crypto";
import { type ByteString, type Credentials, FileStatus } from "@guestwire/linux";
import type { Budget } from "../memory/budget.ts";
import type { SharedMemory } from "../memory/shared-memory.ts";
import type { Change } from "./answers.ts";
import { type CallTrace, CallTraces } from "./call-traces.ts";
import type { Note, Notes } from "./notes.ts";
import type { StoredTime } from "./stored-time.ts";

const KEY_PREFIX = "file-change/";
const TOUCH_EVERY_MS = 1000;
/** Nothing after these bytes of a status is used. */
const STATUS_BYTES = 144;

/** A file that a write has put in place. */
export interface Written {
  path: ByteString;
  /** From `packStatus`. */
  status: string;
  sync: boolean;
  /** `status` shows another program's append too. */
  overtaken?: boolean;
  /** How many occurrences an Edit replaced. */
  replaced?: number;
}

/** The source of a move between file systems, which is removed once its copy is in place. */
export interface Moved {
  path: ByteString;
  to: ByteString;
  identity: string;
  /** Absent for a directory, which its removal changes. */
  version?: string;
}

/** A system call on `path`. */
export type TracedStep = { path: ByteString } & (
  | { kind: "link"; written: Written }
  | { kind: "rename"; to: ByteString; written?: Written; moved?: Moved }
  | { kind: "make-directory"; mode: number }
  | { kind: "make-symlink"; modifiedAt?: StoredTime }
  | { kind: "set-attributes"; mode?: number; modifiedAt?: StoredTime }
  | { kind: "remove"; moved?: Moved }
);

/** Many writes, each under its own id, that give a new file its name. */
export interface NewFilesStep {
  kind: "new-files";
  ids: string[];
  paths: ByteString[];
}

/** The write of one piece of the content that the change's note names, to the end of the file at `path`. */
export interface AppendStep {
  kind: "append";
  path: ByteString;
  identity: string;
  /** The file's size before the append. */
  start: number;
  /** Of the whole content, and of the part of it that is in the file already. */
  size: number;
  done: number;
  sync: boolean;
  /** The append has failed, and that part is being taken back. */
  undoing?: boolean;
}

export type Step =
  | TracedStep
  | NewFilesStep
  | AppendStep
  /** The copy that the change's note describes has begun. */
  | { kind: "copy"; replaced?: number }
  /** What is left to do, if anything, cannot make the change a second time. */
  | { kind: "made"; written?: Written; moved?: Moved }
  | { kind: "unknown" };

interface StoredProgress extends Pick<Change, "id" | "subject" | "describesFile"> {
  credentials?: Credentials;
  step?: Step;
  traceAt?: number;
  note?: Note;
  /** When the note's copy was last known to be going on, by the clock that stamps files. */
  activeAt?: number;
}

/** The progress of every change. */
export class ProgressStore {
  readonly traces: CallTraces;
  /** Those of the changes during which an earlier serving process died. */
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

  /** It stores nothing until there is something to tell. */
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
    /** Also that of its note in the state directory. */
    readonly name: string,
    readonly stored: StoredProgress,
  ) {
    if (stored.traceAt !== undefined) this.trace = store.traces.at(stored.traceAt);
  }

  /** Returns the trace that the step's system call must write. */
  beginStep(step: TracedStep | NewFilesStep | AppendStep): CallTrace {
    const trace = this.store.traces.take();
    this.reach(step, trace);
    return trace;
  }

  /** With no step, the change has not been made. */
  reach(step: Step | undefined, trace?: CallTrace): void {
    const earlier = this.trace;
    this.trace = trace;
    this.#update({ step, traceAt: trace?.at });
    if (earlier) this.store.traces.give(earlier);
  }

  /** Replaces any earlier note. */
  note(note: Note): void {
    this.#update({ note, activeAt: Date.now() });
    this.store.notes?.add(this.name, { ...note, credentials: this.stored.credentials });
    if (!note.into) return;
    this.#touching ??= setInterval(() => {
      this.#update({ activeAt: Date.now() });
      this.store.notes?.touch(this.name);
    }, TOUCH_EVERY_MS).unref();
  }

  /** For when the hidden name is gone. */
  dropNote(): void {
    clearInterval(this.#touching);
    this.#touching = undefined;
    if (!this.stored.note) return;
    this.store.notes?.remove(this.name);
    // The shared memory may keep it until the next update, since removing the name again does no harm.
    this.stored.note = undefined;
  }

  /** The change's answer must have been kept by now. */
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
