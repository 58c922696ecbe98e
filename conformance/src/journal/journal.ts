// A journal records the calls of one case as they happen. When the case fails, the report uses the journal to show the
// request and the answer that the failure is about, so cases need no logging of their own.
//
// To find that call, the journal remembers which call each returned object came from (`origins`). An assertion passes
// the wrong value along in its Failure, and `evidence` looks the value up. For a value with no known origin, such as a
// number, the journal assumes the case's latest call.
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

/** Maps each answer, part of an answer, or error to the call that it came from. */
const origins = new WeakMap<object, Call>();

/** Notes that `copies` were made from `original`, so that a failure about one of them finds its call. */
export function copiedFrom(original: object, ...copies: object[]): void {
  origins.get(original)?.gave(...copies);
}

export class Call {
  /** The id of the execution that the call concerns. */
  execution: string | undefined;
  /** Whether the call asks to start a program. */
  starts = false;
  open = true;
  #request: string | undefined;
  #answer: string | undefined;
  #ending: string | undefined;

  constructor(
    readonly method: string,
    /** The call only prepares or inspects the guest, so it is rarely what a failure is about. */
    readonly auxiliary: boolean,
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

  /**
   * Records a message. The trace shows `text`. A failure shows `brief`, which may shorten the record, since the report
   * prints that separately.
   */
  received(text: string, brief = text): void {
    this.#answer = brief;
    this.changed(`< ${text}`);
  }

  /** Records the end of the call. `how` describes the error, if there was one. */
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
  /** The calls, ordered by their latest activity, oldest first. */
  readonly #calls = new Set<Call>();
  readonly #executions = new Map<string, ExecutionNotes>();
  readonly #trace: Trace | undefined;
  #count = 0;
  #auxiliary = false;

  constructor(tracing = false) {
    this.#trace = tracing ? new Trace() : undefined;
  }

  /** Every call and message so far, if the journal was made for tracing. */
  get trace(): string[] | undefined {
    return this.#trace?.lines();
  }

  begin(method: string): Call {
    const number = ++this.#count;
    const call = new Call(method, this.#auxiliary, (line) => {
      this.#touch(call);
      this.note(`#${number} ${method} ${line}`);
    });
    this.#touch(call);
    return call;
  }

  /** Marks as auxiliary the calls that `work` begins synchronously, before its first `await`. */
  auxiliary<T>(work: () => T): T {
    this.#auxiliary = true;
    try {
      return work();
    } finally {
      this.#auxiliary = false;
    }
  }

  /** Adds a line that only the trace shows. */
  note(line: string): void {
    this.#trace?.add(line);
  }

  /** Records the call that started an execution. A repeated start does not replace the first. */
  noteStart(id: string, call: Call): void {
    this.#notesOn(id).start ??= call;
  }

  noteRecord(id: string, text: string): void {
    this.#notesOn(id).record = text;
  }

  /** Describes the calls that are still open, or else the last answer, for the report of a timeout. */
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

  /**
   * Describes the call that returned `about`, the value that an assertion found wrong. If that call is unknown, it
   * describes the latest call that is not auxiliary, or with `preferOpen` the latest such call that is still open.
   */
  evidence(about: unknown, { preferOpen = false } = {}): Evidence | undefined {
    const calls = [...this.#calls];
    const own = calls.filter(({ auxiliary }) => !auxiliary);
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
      ...(!origin && last.auxiliary && last !== call && { look: `${last.request} gave ${last.answer}` }),
    };
  }

  #touch(call: Call): void {
    this.#calls.delete(call);
    this.#calls.add(call);
    if (this.#calls.size <= MAX_CALLS) return;
    // Drop finished calls first, so that a case that polls does not evict the call that it is waiting for.
    const calls = [...this.#calls];
    const spare =
      calls.find(({ open, auxiliary }) => auxiliary && !open) ?? calls.find(({ open }) => !open) ?? calls[0];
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
