// Plays one trace against a client. The player stands on both sides of the client: it is the application, through the
// client's driver, and it is the backend, through a socket. Each step waits for its event before the next step begins,
// so no verdict depends on timing. The only timers end a wait for something that a faulty client never does.
import { Failure, Overdue } from "../../run/assertions.ts";
import type { ClientContext } from "../context.ts";
import { type Call, ClientError, type Driver } from "../driver.ts";
import { type Request, ScriptedBackend } from "./backend.ts";
import { BACKGROUND_METHODS, type Step, type Trace } from "./format.ts";
import { type Fields, Variables, withBase64, withText } from "./values.ts";

type Outcome = { returns?: Fields; fails?: Fields };

export async function play(t: ClientContext, trace: Trace): Promise<void> {
  const proxy = await t.proxy();
  const backend = new ScriptedBackend(proxy);
  backend.changeInfo(trace.info);
  const player = new Player(t, await t.client({ target: proxy.target, ...trace.connect }), backend);
  for (const [index, step] of trace.steps.entries()) await player.play(`step ${index + 1}`, step);
  await player.finish();
}

class Player {
  readonly #variables = new Variables();
  /** The application's operations that are under way, by name. */
  readonly #operations = new Map<string, Call<unknown>>();
  /** For each method, the request that the last `expect` step took. `answer` and `end` steps reply to that request. */
  readonly #requests = new Map<string, Request>();

  constructor(
    private readonly t: ClientContext,
    private readonly driver: Driver,
    private readonly backend: ScriptedBackend,
  ) {}

  async play(position: string, step: Step): Promise<void> {
    const { t, backend } = this;
    const [kind, subject] = Object.entries(step)[0] ?? [];
    const what = `${position} (${kind} ${JSON.stringify(subject)})${step.why ? `, since ${step.why}` : ""}`;
    t.journal.note(`${position}: ${JSON.stringify(this.#variables.fill(step))}`);
    try {
      await t.within(what, this.#perform(what, step));
    } catch (error) {
      if (!(error instanceof Overdue)) throw error;
      const waiting = backend.unexpected.map(describe).join("; ") || "no request that is still unanswered";
      throw new Failure(what, error.wanted, `nothing; the client has sent ${waiting}`);
    }
  }

  /** Closing makes the client send whatever it still holds back, so the check for extra requests need not wait. */
  async finish(): Promise<void> {
    await this.t.within("the client's close", this.driver.call("close", {}));
    const [extra] = this.backend.unexpected;
    if (extra) throw new Failure("the client's requests", "only those that the trace expects", describe(extra));
  }

  async #perform(what: string, step: Step): Promise<void> {
    const { backend } = this;
    const fill = <T>(json: T): T => this.#variables.fill(json);
    const requestOf = (method: string): Request => this.#requests.get(method) as Request;
    if ("do" in step) {
      this.#operations.set(step.do, this.#begin(step.do, fill(step.with)));
      if (step.returns || step.fails) await this.#see(what, step.do, step);
    } else if ("see" in step) await this.#see(what, step.see, step);
    else if ("expect" in step) await this.#expect(what, step.expect, step.with);
    else if ("never" in step) this.#never(what, step.never, step.with);
    else if ("answer" in step) await backend.answer(requestOf(step.answer), fill(step.with), step.half ?? false);
    else if ("end" in step) backend.end(requestOf(step.end), step.status, step.error && fill(step.error));
    else if ("info" in step) backend.changeInfo(fill(step.info));
    else if ("cutEvery" in step) backend.cutEvery = step.cutEvery;
    else backend.cut();
  }

  #begin(op: string, fields: Fields): Call<unknown> {
    if (op === "abort") return this.#operations.get(String(fields.of))?.abort() as Call<unknown>;
    return this.driver.call(op as "close", withBase64(fields));
  }

  async #see(what: string, op: string, { returns, fails }: Outcome): Promise<void> {
    const actual: Outcome = await (this.#operations.get(op) as Promise<Fields>).then(
      (answer) => ({ returns: answer }),
      (error: unknown) => {
        if (!(error instanceof ClientError)) throw error;
        return { fails: { code: error.code, ...error.facts, result: error.result, message: error.message } };
      },
    );
    const wanted = returns ? { returns } : { fails };
    if (!actual.returns !== !returns) throw new Failure(what, JSON.stringify(wanted), JSON.stringify(withText(actual)));
    this.#check(what, returns ?? fails, withText(actual.returns ?? actual.fails));
  }

  async #expect(what: string, method: string, wanted: Fields): Promise<void> {
    const take = (): Promise<Request> => this.backend.take(method, this.t.signal);
    let request = await take();
    // A client batches these as it likes, so those that come before the wanted one are passed over.
    while (BACKGROUND_METHODS.includes(method) && this.#variables.compare(wanted, request.fields))
      request = await take();
    // A client may also split its input into messages as it likes, so consecutive ones are joined.
    while (method === "WriteInput" && request.inAttach && isBeginningOf(wanted, request.fields)) {
      const [first, next] = [request.fields, await take()];
      this.#check(what, { offset: Number(first.offset) + Buffer.byteLength(String(first.data)) }, next.fields);
      request = { ...next, fields: { ...next.fields, offset: first.offset, data: `${first.data}${next.fields.data}` } };
    }
    this.#check(what, wanted, request.fields);
    this.#requests.set(method, request);
  }

  #never(what: string, method: string, unwanted: Fields): void {
    const matches = (each: Request): boolean =>
      each.method === method && !this.#variables.compare(unwanted, each.fields);
    const found = this.backend.received.find(matches);
    if (found) throw new Failure(what, "no such request", describe(found));
  }

  #check(what: string, wanted: unknown, actual: unknown): void {
    const mismatch = this.#variables.compare(wanted, actual);
    if (!mismatch) return;
    const got = `${JSON.stringify(mismatch.actual) ?? "none"}, in ${JSON.stringify(actual)}`;
    throw new Failure(`${what}: ${mismatch.path.slice(1)}`, mismatch.wanted, got);
  }
}

/** Whether the input in `write` is the first part of `wanted`, and more must follow. */
function isBeginningOf({ data = "", eof = false }: Fields, write: Fields): boolean {
  return !write.eof && String(data).startsWith(String(write.data)) && (data !== write.data || eof === true);
}

function describe({ method, fields }: Request): string {
  return `${method} ${JSON.stringify(fields, (_, value) => value || undefined)}`;
}
