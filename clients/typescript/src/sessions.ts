import { type Session as SessionMessage, SessionService } from "@guestwire/protocol";
import type { CallOptions } from "./api/options.ts";
import type { Session, SessionInfo, SessionOptions } from "./api/sessions.ts";
import type { VM } from "./api/vm.ts";
import { checkedMethods } from "./arguments/checks.ts";
import { SESSION_METHODS } from "./arguments/vm.ts";
import { toTime } from "./convert/records.ts";
import { withoutUndefined } from "./convert/requests.ts";
import { brokenReply } from "./error.ts";
import { randomId } from "./random-id.ts";
import { forEachAtOnce } from "./waiting.ts";
import type { Channel } from "./wire/channel.ts";
import { BackendError } from "./wire/errors.ts";
import { Retries } from "./wire/retries.ts";

const { method } = SessionService;
const LIST_BYTES = 8 * 1024 * 1024;
const CLOSES_AT_ONCE = 64;

/** Opens, lists and closes sessions. It remembers the sessions whose names it generated, for `dispose` to close. */
export class Sessions {
  readonly #generated = new Set<string>();

  constructor(
    private readonly channel: Channel,
    private readonly vm: Pick<VM, "execShell" | "spawnShell">,
  ) {}

  async open({ name: chosen, user, shell, cwd, env, login, signal }: SessionOptions): Promise<Session> {
    if (user) this.channel.need("user");
    const generatedName = chosen === undefined;
    const name = chosen ?? randomId();
    const request = { name, generatedName, user, shell, cwd, env: withoutUndefined(env), noLogin: login === false };
    // Remember the name first, since the call may open the session and still fail.
    if (generatedName) this.#generated.add(name);
    const { session } = await this.channel.call(method.openSession, request, { signal }).catch((error) => {
      if (error instanceof BackendError) this.#generated.delete(name);
      throw error;
    });
    if (session?.name !== name) throw brokenReply(`it answered about another session than ${name}`);
    return this.#handleOf(session, generatedName);
  }

  async list({ signal }: CallOptions): Promise<SessionInfo[]> {
    const { sessions } = await this.channel.call(method.listSessions, {}, { signal, dataBytes: LIST_BYTES });
    return sessions.map(({ name, user, shell, cwd, createdAt, usedAt }) => {
      return { name, user, shell, cwd, createdAt: toTime(createdAt), usedAt: toTime(usedAt) };
    });
  }

  async close(name: string, { signal }: CallOptions = {}, retries?: Retries): Promise<void> {
    await this.channel.call(method.closeSession, { name }, { signal, retries });
    this.#generated.delete(name);
  }

  /** Closes the sessions with generated names. No other client knows those names, so nobody else could close them. */
  closeGenerated(reconnectMs?: number): Promise<void> {
    const close = (name: string): Promise<void> => this.close(name, {}, new Retries(this.channel, reconnectMs));
    return forEachAtOnce([...this.#generated], CLOSES_AT_ONCE, close);
  }

  #handleOf({ name, shell }: SessionMessage, generated: boolean): Session {
    const session: Session = {
      name,
      shell,
      run: (line, options) => this.vm.execShell(line, { ...options, session: name }),
      spawn: (line, options) => this.vm.spawnShell(line, { ...options, session: name, background: true }),
      close: (options) => this.close(name, options),
      [Symbol.asyncDispose]: async () => (generated && this.#generated.has(name) ? this.close(name) : undefined),
    };
    return Object.assign(session, checkedMethods(session, SESSION_METHODS));
  }
}
