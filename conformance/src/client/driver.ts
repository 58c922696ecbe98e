// The runner's side of the driver protocol. Each request is a JSON line on the driver's stdin with a number, `ref`. The
// driver answers each with a line on stdout that has the same `ref`, in any order.
import type { ChildProcessWithoutNullStreams } from "node:child_process";
import { BackendError, Unsupported } from "../backend/backend.ts";
import { startHostProcess } from "../host-process.ts";
import { journalCall } from "../journal/backend.ts";
import { Journal } from "../journal/journal.ts";
import { readLines } from "../lines.ts";
import { Failure, show } from "../run/assertions.ts";
import type { Answer, DriverError, DriverResult, Fields, Operations } from "./operations.ts";

const MAX_LINE_BYTES = 16 << 20;
const KEPT_STDERR_CHARS = 1000;

/** An error of the client under test. */
export class ClientError extends BackendError {
  readonly result: DriverResult | undefined;

  constructor({ message = "", code, detail, result }: DriverError) {
    super(message, code || undefined, detail ?? {});
    this.result = result ?? undefined;
  }
}

/**
 * A pending operation. `abort` makes the driver cancel it as its language does: by an AbortSignal, a context or a task.
 */
export type Call<T> = Promise<T> & { abort(): Promise<unknown> };

interface Pending {
  op: string;
  resolve(answer: never): void;
  reject(error: Error): void;
}

/** One driver process, and so one client. It is killed when `signal` fires. */
export class Driver {
  /** Resolves when the process has ended. */
  readonly ended: Promise<void>;
  readonly #child: ChildProcessWithoutNullStreams;
  readonly #pending = new Map<number, Pending>();
  readonly #journal: Journal;
  #lastRef = 0;
  #stderr = "";
  #failure: Failure | undefined;

  constructor(command: string, signal: AbortSignal, journal = new Journal()) {
    this.#journal = journal;
    this.#child = startHostProcess(command, [], signal);
    this.#child.stderr.setEncoding("utf8").on("data", (text: string) => {
      this.#stderr = (this.#stderr + text).slice(-KEPT_STDERR_CHARS);
    });
    this.ended = new Promise((resolve) => this.#child.on("close", () => resolve()).on("error", () => resolve()));
    void this.#readAnswers().then(
      async () => {
        await this.ended;
        this.#fail(`its end (${this.#child.signalCode ?? `code ${this.#child.exitCode}`})`);
      },
      (error: Error) => this.#fail(error.message),
    );
  }

  call<Op extends keyof Operations>(op: Op, fields: Fields<Op>): Call<Answer<Op>> {
    const ref = ++this.#lastRef;
    const ask = (): Promise<Answer<Op>> =>
      new Promise((resolve, reject) => {
        if (this.#failure) return reject(this.#failure);
        this.#pending.set(ref, { op: "method" in fields ? String(fields.method) : op, resolve, reject });
        this.#child.stdin.write(`${JSON.stringify({ ref, op, ...fields })}\n`);
      });
    const answer = journalCall(this.#journal, `the driver's ${op}`, fields, ask);
    // A case often awaits a call much later. Until then, a rejection must not count as unhandled.
    answer.catch(() => {});
    return Object.assign(answer, { abort: () => this.call("abort", { of: ref }) });
  }

  /** Calls any method of the client. `path` is the object and the method's TypeScript name, such as "files.edit". */
  async invoke<T = unknown>(path: string, args: unknown[] = [], options?: object): Promise<T> {
    return (await this.call("call", { ...methodAt(path), args, options })).value as T;
  }

  /**
   * Like `invoke`, for a method that returns an object with methods. The driver keeps the object under the name
   * `handle`.
   */
  async open(handle: string, path: string, args: unknown[] = [], options?: object): Promise<void> {
    await this.call("call", { ...methodAt(path), args, options, keep: handle });
  }

  /** The next item of a handle that can be iterated, or undefined at its end. */
  async next<T = unknown>(handle: string): Promise<T | undefined> {
    return (await this.call("next", { handle })).value as T | undefined;
  }

  async #readAnswers(): Promise<void> {
    for await (const line of readLines(this.#child.stdout, MAX_LINE_BYTES)) {
      const { ref, ok, error, unsupported } = parseAnswer(line);
      const pending = this.#pending.get(ref);
      if (!pending) throw new Error(`the line ${show(line)}, which answers no open request`);
      this.#pending.delete(ref);
      if (unsupported) pending.reject(new Unsupported(`the driver has no such "${pending.op}"`));
      else if (error) pending.reject(new ClientError(error));
      else pending.resolve((ok ?? {}) as never);
    }
  }

  #fail(actual: string): void {
    const words = this.#stderr.trim() && `, with ${show(this.#stderr.trim())} on stderr`;
    this.#failure ??= new Failure("the driver", "one JSON answer to each request", actual + words);
    for (const { reject } of this.#pending.values()) reject(this.#failure);
    this.#pending.clear();
  }
}

function methodAt(path: string): { on: string; method: string } {
  const [on = "", method = ""] = path.split(".");
  return { on, method };
}

function parseAnswer(line: Buffer): { ref: number; ok?: object; error?: DriverError; unsupported?: boolean } {
  try {
    return { ...JSON.parse(String(line)) };
  } catch {
    throw new Error(`the line ${show(line)}`);
  }
}
