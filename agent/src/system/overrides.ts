// Stores what SetDefaults and Restored have changed, so that it survives a restart of the agent. It may hold secrets,
// so it is kept only in memory-backed files.
import * as v from "valibot";
import { errnoOf, Fault, messageOf } from "../fault.ts";
import { log } from "../log.ts";
import { privatePath, readPrivateJson, writePrivateJson } from "../os/private-file.ts";

const FORMAT = 1;
/** This is more than the largest possible environment takes as JSON. */
const MAX_FILE_BYTES = 40 * 1024 * 1024;

export interface Overrides {
  /** Null unsets a variable that the agent was started with. */
  env: Record<string, string | null>;
  user?: string;
  workspace?: string;
  /**
   * `monotonicMs` is the value that is enforced. That clock counts from boot, so it means the same to the next agent.
   */
  expiry?: { epochMs: number; monotonicMs: number };
  tokenDigest?: string;
}

export class OverridesFile {
  readonly #path: string;

  constructor(stateDirectory: string, memoryDirectory: string) {
    this.#path = `${privatePath("defaults", stateDirectory, memoryDirectory)}.json`;
  }

  /**
   * An unreadable file must not keep the agent from starting. The agent then uses its own settings, as it does after a
   * reboot.
   */
  load(): Overrides | undefined {
    try {
      return this.#read();
    } catch (error) {
      // The parser's own message is not logged, because it could quote secrets from the file.
      const reason = error instanceof SyntaxError || v.isValiError(error) ? "it is damaged" : messageOf(error);
      log("warn", "state-not-read", { path: this.#path, error: reason });
      return undefined;
    }
  }

  #read(): Overrides | undefined {
    const stored = readPrivateJson(this.#path, MAX_FILE_BYTES);
    if (stored === undefined) return undefined;
    const { format, ...overrides } = stored as { format?: unknown };
    if (format !== FORMAT) throw new Error(`it has format ${format}, and this agent reads format ${FORMAT}`);
    const schema = v.object({
      env: v.record(v.string(), v.nullable(v.string())),
      user: v.optional(v.string()),
      workspace: v.optional(v.string()),
      expiry: v.optional(v.object({ epochMs: v.number(), monotonicMs: v.number() })),
      tokenDigest: v.optional(v.pipe(v.string(), v.regex(/^[0-9a-f]{64}$/))),
    });
    v.assert(schema, overrides);
    return overrides;
  }

  save(overrides: Overrides): void {
    try {
      writePrivateJson(this.#path, { format: FORMAT, ...overrides });
    } catch (error) {
      throw new Fault("IO_FAILED", `cannot store the defaults: ${messageOf(error)}`, {
        errno: errnoOf(error),
        path: this.#path,
      });
    }
  }
}
