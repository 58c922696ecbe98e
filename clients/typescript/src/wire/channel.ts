import type { DescMessage, DescMethodUnary, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import {
  type Capability,
  DEFAULT_LIMITS,
  type LimitName,
  ProcessService,
  rulesOf,
  SystemService,
} from "@guestwire/protocol";
import type { ConnectOptions } from "../api/options.ts";
import type { BackendInfo } from "../api/records.ts";
import { duration } from "../convert/numbers.ts";
import { toInfo } from "../convert/system.ts";
import { hasCode, invalid, VMError } from "../error.ts";
import { within } from "../waiting.ts";
import { Attempt } from "./attempt.ts";
import { Calls, checkToken } from "./calls.ts";
import { Confirmations } from "./confirmations.ts";
import { LinkError, lacking } from "./errors.ts";
import type { Link } from "./link.ts";
import { Recovery } from "./recovery.ts";
import { Retries } from "./retries.ts";

const DEFAULT_WAIT_MS = 30_000;
const DEFAULT_RECONNECT_MS = 120_000;
// A short silence limit is meant to find a dead connection quickly. A busy guest may still need this long to answer a
// call.
const MIN_PATIENCE_MS = 10_000;
const LINGER_MS = 2000;
// One cut may be chance. A second suggests that the link cannot carry the whole answer.
const CUT_ANSWERS_BEFORE_PARTS = 2;

export interface UnaryOptions<Answer = never> {
  signal?: AbortSignal;
  /** How long the backend may wait before it answers, as it does in a long poll. */
  holdMs?: number;
  /** How much the answer may hold beside a record. */
  dataBytes?: number;
  /** False for a call that is not to be sent again, though the schema would allow it. */
  repeatable?: boolean;
  retries?: Retries;
  /** Another way to get an answer that keeps being cut short. If this gives undefined, the call is repeated as usual. */
  fetchInParts?: () => Promise<Answer | undefined>;
}

/**
 * Makes calls to one backend, and repeats them across lost connections. Each call has a `Retries`, which decides
 * whether it may be sent again. All calls share one `Recovery`, which waits for the backend to answer again.
 */
export class Channel {
  readonly target: string;
  readonly reconnectMs: number;
  readonly calls: Calls;
  readonly confirmations: Confirmations = new Confirmations(this);
  /** The backend's latest answer to Info. */
  info!: BackendInfo;
  /** Turned off if a proxy turns out not to carry bidirectional calls. */
  duplex: boolean;
  /**
   * The new token in a Restored call that is under way. The backend may demand it before that call has been answered.
   */
  nextToken: string | undefined;
  readonly #link: Link;
  readonly #silenceMs: number;
  readonly #recovery: Recovery;
  readonly #lingering = new Set<Promise<unknown>>();

  constructor(target: string, link: Link, options: ConnectOptions) {
    checkToken(options.token);
    this.target = target;
    this.reconnectMs = duration("reconnectMs", options.reconnectMs) ?? DEFAULT_RECONNECT_MS;
    this.#silenceMs = duration("silenceMs", options.silenceMs) ?? DEFAULT_LIMITS.silenceMs;
    if (this.#silenceMs === 0) throw invalid("silenceMs", "must be more than 0; Infinity turns the limit off");
    this.#link = link;
    this.duplex = link.duplex;
    this.calls = new Calls(link, options.token);
    this.#recovery = new Recovery((signal) => this.#probe(signal), options.onConnection);
  }

  /** Waits for the backend's first answer. */
  async open({ waitMs, signal }: ConnectOptions): Promise<void> {
    const limitMs = duration("waitMs", waitMs) ?? DEFAULT_WAIT_MS;
    const unreachable = (cause: VMError, late = ""): VMError =>
      new VMError("UNAVAILABLE", `cannot reach ${this.target}${late}: ${cause.message}`, {}, { cause });
    const failure = await (limitMs === 0 ? this.#probe(signal) : this.#recovery.wait(limitMs, signal)).catch(
      (error) => {
        throw hasCode(error, "UNAVAILABLE") ? unreachable(error) : error;
      },
    );
    if (failure) throw unreachable(failure, ` within ${limitMs} ms`);
  }

  has(capability: Capability): boolean {
    return this.info.capabilities.includes(capability);
  }

  /**
   * Throws unless the backend has the capability. Call it before sending a field that such a backend would silently
   * ignore.
   */
  need(capability: Capability): void {
    if (!this.has(capability)) throw lacking(capability);
  }

  /** The backend's limit, or the usual one where it reports none. */
  limit(name: LimitName): number {
    return this.info.limits[name] || DEFAULT_LIMITS[name];
  }

  /**
   * The time limit for a call that the backend may hold for `holdMs`. A dead connection is noticed sooner, by its
   * silence.
   */
  patienceMs(holdMs: number): number {
    return holdMs + Math.max(2 * this.#silenceMs, MIN_PATIENCE_MS);
  }

  async call<In extends DescMessage, Out extends DescMessage>(
    method: DescMethodUnary<In, Out>,
    request: MessageInitShape<In>,
    options: UnaryOptions<MessageShape<Out>> = {},
  ): Promise<MessageShape<Out>> {
    const { signal, holdMs = 0, dataBytes = 0, repeatable = true, retries = new Retries(this) } = options;
    for (;;) {
      const attempt = new Attempt<In, Out>(method, request, signal, this.patienceMs(holdMs), dataBytes);
      retries.begin(attempt);
      try {
        const answer = await this.#unary(attempt);
        retries.answered();
        return answer;
      } catch (error) {
        await retries.after(error, attempt, repeatable && rulesOf(method).repeatable);
      }
      const fetchesInParts = attempt.answerBegan && retries.cutAnswers === CUT_ANSWERS_BEFORE_PARTS;
      const fetched = fetchesInParts && (await options.fetchInParts?.());
      if (fetched) return fetched;
    }
  }

  async refreshInfo(signal?: AbortSignal): Promise<BackendInfo> {
    this.#updateInfo(toInfo(await this.call(SystemService.method.info, {}, { signal })));
    return this.info;
  }

  /** Makes one attempt at Confirm. `Confirmations` decides when to try again. */
  confirm(ids: string[], signal: AbortSignal): Promise<unknown> {
    return this.call(ProcessService.method.confirm, { ids }, { signal, retries: new Retries(this, 0) });
  }

  recover(limitMs: number, signal: AbortSignal | undefined, cause: VMError): Promise<VMError | undefined> {
    return this.#recovery.wait(limitMs, signal, cause);
  }

  /** Gives background work, such as a last acknowledgement, a moment to end before `close` cuts it off. */
  linger(work: Promise<unknown>): void {
    const forget = (): boolean => this.#lingering.delete(settled);
    const settled: Promise<unknown> = work.then(forget, forget);
    this.#lingering.add(settled);
  }

  async close(reason: VMError): Promise<void> {
    const drain = async (): Promise<void> => {
      while (this.#lingering.size > 0) await Promise.all(this.#lingering);
      await this.confirmations.flush();
    };
    await within(LINGER_MS, drain());
    this.#recovery.close(reason);
    await this.calls.close(reason);
  }

  async #probe(signal: AbortSignal | undefined): Promise<undefined> {
    const attempt = new Attempt(SystemService.method.info, {}, signal, this.patienceMs(0));
    this.#updateInfo(toInfo(await this.#unary(attempt)));
  }

  async #unary<Out extends DescMessage>(attempt: Attempt<DescMessage, Out>): Promise<MessageShape<Out>> {
    const { token } = this.calls;
    try {
      const answer = await this.calls.unary(attempt);
      this.#recovery.reached();
      this.confirmations.sendSoon();
      return answer;
    } catch (error) {
      const newer = this.nextToken ?? this.calls.token;
      if (!hasCode(error, "UNAUTHENTICATED") || newer === token) throw error;
      this.calls.token = newer;
      throw new LinkError("its token was replaced during the call");
    }
  }

  #updateInfo(info: BackendInfo): void {
    this.info = info;
    this.#link.setResumable(this.has("resume"));
  }
}
