import { setClock } from "@guestwire/linux";
import { MAX_TIMER_MS, monotonicMs } from "../clock.ts";
import type { Defaults } from "../defaults.ts";
import type { Engine } from "../engine/engine.ts";
import { checkEnvironment } from "../engine/start/validate.ts";
import { errnoOf, Fault, invalid, messageOf } from "../fault.ts";
import { checkDirectory, checkRange } from "../field-checks.ts";
import { log } from "../log.ts";
import { MAX_ENTROPY_BYTES, type Restores } from "../snapshots/restores.ts";
import { type Account, lookUpAccount } from "../users/look-up.ts";
import { ensureWorkspace } from "../workspace.ts";
import type { Overrides, OverridesFile } from "./overrides.ts";
import { isSendableToken, TOKEN_RULE, tokenDigest } from "./token.ts";

/** The end of the year 9999, and of what a protobuf Timestamp can hold. */
const MAX_EPOCH_MS = 253_402_300_799_999;
const OVERRIDES_KEY = "overrides";

/** A field that is undefined leaves that default unchanged. */
export interface DefaultsChange {
  env: Record<string, string>;
  unsetEnv: readonly string[];
  user: string | undefined;
  workspace: string | undefined;
  expiry: { atMs: number } | { inMs: number } | "never" | undefined;
}

export interface Change {
  defaults?: DefaultsChange;
  token?: string;
  clockMs?: number;
  /** Set by Restored. */
  restore?: { entropy: Uint8Array };
}

/** The part of the agent's set-up that callers can change while it runs. */
export class Management {
  /** The digest of the current token, or undefined if none is required. */
  tokenDigest: string | undefined;
  #overrides: Overrides = { env: {} };
  #expiry: NodeJS.Timeout | undefined;

  constructor(
    private readonly engine: Engine,
    private readonly restores: Restores,
    private readonly initial: { defaults: Defaults; token: string | undefined },
    private readonly file: OverridesFile | undefined,
  ) {
    this.#adopt(engine.memory.settings.get(OVERRIDES_KEY) ?? { ...this.#overrides, ...file?.load() });
  }

  get expiresAtMs(): number | undefined {
    return this.#overrides.expiry?.epochMs;
  }

  /** Applies the whole change, or none of it if any part is refused. */
  async apply({ defaults, token, clockMs, restore }: Change): Promise<void> {
    // This is the only await, and it comes first, so that the rest of the change is applied atomically.
    const owner = defaults && changesWorkspace(defaults) ? await this.#workspaceOwner(defaults) : undefined;
    if (token !== undefined && !isSendableToken(token)) throw invalid("token", TOKEN_RULE);
    if (restore && restore.entropy.length > MAX_ENTROPY_BYTES)
      throw invalid("entropy", `has ${restore.entropy.length} bytes: give ${MAX_ENTROPY_BYTES} at most`);
    checkRange("clock", clockMs, 0, MAX_EPOCH_MS);
    const next = defaults ? this.#merge(defaults, clockMs ?? Date.now()) : { ...this.#overrides };
    if (token !== undefined) next.tokenDigest = tokenDigest(token);
    if (defaults) this.#prepare(this.#effective(next), defaults, owner);
    if (defaults || token !== undefined) this.file?.save(next);
    try {
      if (clockMs !== undefined) setClock(clockMs);
    } catch (error) {
      this.file?.save(this.#overrides);
      throw new Fault("IO_FAILED", `cannot set the clock: ${messageOf(error)}`, {
        errno: errnoOf(error),
        field: "clock",
      });
    }
    if (restore) this.restores.renew("call", restore.entropy);
    else log("info", "defaults-changed", { instanceId: this.engine.instanceId });
    this.#adopt(next);
  }

  #merge(change: DefaultsChange, nowMs: number): Overrides {
    const env = new Map(Object.entries(this.#overrides.env));
    for (const name of change.unsetEnv) {
      if (Object.hasOwn(this.initial.defaults.env, name)) env.set(name, null);
      else env.delete(name);
    }
    for (const [name, value] of Object.entries(change.env)) env.set(name, value);
    const next = { ...this.#overrides, env: Object.fromEntries(env) };
    if (change.user !== undefined) next.user = change.user || undefined;
    if (change.workspace !== undefined) next.workspace = change.workspace || undefined;
    if (change.expiry === "never") {
      next.expiry = undefined;
    } else if (change.expiry) {
      const epochMs = "atMs" in change.expiry ? change.expiry.atMs : nowMs + change.expiry.inMs;
      checkRange("expiry", epochMs, 0, MAX_EPOCH_MS);
      next.expiry = { epochMs, monotonicMs: monotonicMs() + epochMs - nowMs };
    }
    return next;
  }

  #effective({ env, user, workspace }: Overrides): Defaults {
    const { defaults } = this.initial;
    const variables = Object.entries({ ...defaults.env, ...env }).filter(
      (entry): entry is [string, string] => entry[1] !== null,
    );
    return {
      ...defaults,
      env: Object.fromEntries(variables),
      user: user ?? defaults.user,
      workspace: workspace ?? defaults.workspace,
    };
  }

  async #workspaceOwner(change: DefaultsChange): Promise<Account | undefined> {
    const user = change.user === undefined ? this.engine.defaults.user : change.user || this.initial.defaults.user;
    try {
      return user ? await lookUpAccount(user) : undefined;
    } catch (error) {
      throw invalid("user", `cannot be used: ${messageOf(error)}`);
    }
  }

  #prepare(defaults: Defaults, change: DefaultsChange, owner: Account | undefined): void {
    checkEnvironment(defaults.env, this.engine.limits);
    checkDirectory("workspace", defaults.workspace);
    try {
      if (changesWorkspace(change)) ensureWorkspace(defaults.workspace, owner);
    } catch (error) {
      throw new Fault("IO_FAILED", `cannot create the workspace: ${messageOf(error)}`, {
        errno: errnoOf(error),
        path: defaults.workspace,
      });
    }
  }

  #adopt(overrides: Overrides): void {
    const { token } = this.initial;
    this.#overrides = overrides;
    this.engine.memory.settings.set(OVERRIDES_KEY, overrides);
    this.tokenDigest = overrides.tokenDigest ?? (token === undefined ? undefined : tokenDigest(token));
    this.engine.defaults = this.#effective(overrides);
    this.#watchExpiry();
  }

  #watchExpiry(): void {
    const { engine } = this;
    clearTimeout(this.#expiry);
    if (engine.closed?.code === "UNAVAILABLE") return;
    const leftMs = (this.#overrides.expiry?.monotonicMs ?? Infinity) - monotonicMs();
    engine.closed =
      leftMs > 0
        ? undefined
        : new Fault("TIMED_OUT", "the agent's expiry has passed, and nothing starts: move it with SetDefaults");
    if (leftMs <= 0) void engine.stopAll("expiry");
    else if (leftMs < Infinity)
      this.#expiry = setTimeout(() => this.#watchExpiry(), Math.min(leftMs, MAX_TIMER_MS)).unref();
  }
}

/** A new default user must be able to work in the workspace too. */
function changesWorkspace({ user, workspace }: DefaultsChange): boolean {
  return user !== undefined || workspace !== undefined;
}
