// A journal notes the calls of one case as they happen, so that a failure can show what was asked and what came back
// without the case's help.
import { Trace } from "./trace.ts";

const MAX_CALLS = 256;
const MAX_EXECUTIONS = 1024;
const MAX_OPEN_CALLS_SHOWN = 3;

/** What the journal knows of the call that a failure concerns. */
export interface Evidence {
  /** The call that started the execution, if `request` is a later one. */
  start?: string;
  request: string;
  /** The call's last message, its error, or that nothing came. */
  answer: string;
  /** The last record that came for the execution, on any call. */
  record?: string;
  /** A command that the case ran afterwards to look at the guest, and its result. */
  look?: string;
}

interface ExecutionNotes {
  start?: Call;
  record?: string;
}

/** The call from which an answer, a part of one, or an error came. */
const origins = new WeakMap<object, Call>();

/** Notes that `copies` were made from `original`, so that a failure about one of them finds its call. */
export function copiedFrom(original: object, ...copies: object[]): void {
  origins.get(original)?.gave(...copies);
}

export class Call {
  /** The id of the execution that it is about. */
  execution: string | undefined;
  /** It asks for a program to be started. */
  starts = false;
  open = true;
  #request: string | undefined;
  #answer: string | undefined;
  #ending: string | undefined;

  constructor(
    readonly method: string,
    /** The runner made it to set up or to look, so it is rarely what a failure is about. */
    readonly aside: boolean,
    private readonly changed: (line: string) => void,
  ) {}

  get request(): string {
    return `${this.method} ${this.#request ?? "(no message was sent)"}`;
  }

  get hasAnswered(): boolean {
    return this.#answer !== undefined;
  }

  get answer(): string {
    if (this.open) return this.#answer === undefined ? "none yet" : `${this.#answer}, and the call is still open`;
    return [this.#answer, this.#ending].filter(Boolean).join(", then ") || "no message";
  }

  sent(text: string): void {
    this.#request ??= text;
    this.changed(`> ${text}`);
  }

  /** `brief` is for a failure, which shows a record on a line of its own. The trace gets `text`. */
  received(text: string, brief = text): void {
    this.#answer = brief;
    this.changed(`< ${text}`);
  }

  /** `how` describes an error. */
  ended(how?: string): void {
    if (!this.open) return;
    this.open = false;
    this.#ending = how;
    this.changed(`= ${how ?? "ok"}`);
  }

  /** Notes that the case got `values` from this call. */
  gave(...values: unknown[]): void {
    for (const value of values) if (typeof value === "object" && value !== null) origins.set(value, this);
  }
}

export class Journal {
  /** The call on which something happened last is last. */
  readonly #calls = new Set<Call>();
  readonly #executions = new Map<string, ExecutionNotes>();
  readonly #trace: Trace | undefined;
  #count = 0;
  #aside = false;

  constructor(tracing = false) {
    this.#trace = tracing ? new Trace() : undefined;
  }

  /** Every call and message so far, if the journal was made for tracing. */
  get trace(): string[] | undefined {
    return this.#trace?.lines();
  }

  begin(method: string): Call {
    const number = ++this.#count;
    const call = new Call(method, this.#aside, (line) => {
      this.#touch(call);
      this.note(`#${number} ${method} ${line}`);
    });
    this.#touch(call);
    return call;
  }

  /** Marks the calls that `work` begins before its first wait as the runner's own. */
  aside<T>(work: () => T): T {
    this.#aside = true;
    try {
      return work();
    } finally {
      this.#aside = false;
    }
  }

  /** A line for the trace alone. */
  note(line: string): void {
    this.#trace?.add(line);
  }

  /** A repeated start does not replace the first. */
  noteStart(id: string, call: Call): void {
    this.#notesOn(id).start ??= call;
  }

  noteRecord(id: string, text: string): void {
    this.#notesOn(id).record = text;
  }

  /** For a wait that ran out: the calls that are still open, or else the last answer. */
  lastSeen(): string {
    const open = [...this.#calls].filter((call) => call.open).reverse();
    if (open.length === 0) return `no call is open; ${this.lastAnswer()}`;
    const shown = open.slice(0, MAX_OPEN_CALLS_SHOWN).map(({ method, answer, hasAnswered }) => {
      return hasAnswered ? `${method} last sent ${answer}` : `${method} has not answered`;
    });
    return [...shown, ...(open.length > shown.length ? [`${open.length} calls are open in all`] : [])].join("; ");
  }

  lastAnswer(): string {
    const last = [...this.#calls].at(-1);
    return last ? `the last answer, to ${last.method}, was ${last.answer}` : "no call was made";
  }

  /** `about` is the value that a check found wrong. If no call is known to have given it, the latest call is taken. */
  evidence(about: unknown, { preferOpen = false } = {}): Evidence | undefined {
    const calls = [...this.#calls];
    const own = calls.filter(({ aside }) => !aside);
    const origin = originOf(about);
    const call = origin ?? own.findLast(({ open }) => open && preferOpen) ?? own.at(-1) ?? calls.at(-1);
    if (!call) return undefined;
    const { start, record } = this.#executions.get(call.execution ?? "") ?? {};
    const last = calls.at(-1) as Call;
    return {
      ...(start && start !== call && { start: start.request }),
      request: call.request,
      answer: call.answer,
      ...(record && { record }),
      ...(!origin && last.aside && last !== call && { look: `${last.request} gave ${last.answer}` }),
    };
  }

  #touch(call: Call): void {
    this.#calls.delete(call);
    this.#calls.add(call);
    if (this.#calls.size <= MAX_CALLS) return;
    // A case that polls must not push out the call that it is waiting on.
    const calls = [...this.#calls];
    const spare = calls.find(({ open, aside }) => aside && !open) ?? calls.find(({ open }) => !open) ?? calls[0];
    this.#calls.delete(spare as Call);
  }

  #notesOn(id: string): ExecutionNotes {
    const notes = this.#executions.get(id) ?? {};
    this.#executions.delete(id);
    this.#executions.set(id, notes);
    if (this.#executions.size > MAX_EXECUTIONS) this.#executions.delete(this.#executions.keys().next().value as string);
    return notes;
  }
}

function originOf(value: unknown): Call | undefined {
  if (typeof value !== "object" || value === null) return undefined;
  const { record, cause } = value as { record?: object; cause?: object };
  return origins.get(value) ?? origins.get(record ?? value) ?? origins.get(cause ?? value);
}
