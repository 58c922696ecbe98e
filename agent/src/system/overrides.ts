// What SetDefaults and Restored have changed. It may hold secrets, so it is stored only in memory-backed files.
import { createHash, randomUUID } from "node:crypto";
import { lstatSync, readFileSync, renameSync, rmSync, statfsSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import * as v from "valibot";
import { errnoOf, Fault, messageOf } from "../fault.ts";
import { log } from "../log.ts";

const FORMAT = 1;
/** More than the largest environment takes as JSON. */
const MAX_FILE_BYTES = 40 * 1024 * 1024;
const TMPFS_MAGIC = 0x01021994;
const RAMFS_MAGIC = 0x858458f6;

export interface Overrides {
  /** Null unsets a variable that the agent was started with. */
  env: Record<string, string | null>;
  user?: string;
  workspace?: string;
  /** `monotonicMs` decides. That clock counts from boot, so it means the same to the next agent. */
  expiry?: { epochMs: number; monotonicMs: number };
  tokenDigest?: string;
}

export class OverridesFile {
  readonly #path: string;

  constructor(stateDirectory: string, memoryDirectory: string) {
    const name = `guestwire-defaults-${createHash("sha256").update(resolve(stateDirectory)).digest("hex").slice(0, 16)}.json`;
    this.#path = isInMemory(stateDirectory) ? join(stateDirectory, "defaults.json") : join(memoryDirectory, name);
  }

  /** A file that cannot be read must not keep the agent down. It then has its own settings, as after a reboot. */
  load(): Overrides | undefined {
    try {
      return this.#read();
    } catch (error) {
      // The parser's own message would quote the file.
      const reason = error instanceof SyntaxError || v.isValiError(error) ? "it is damaged" : messageOf(error);
      log("warn", "state-not-read", { path: this.#path, error: reason });
      return undefined;
    }
  }

  #read(): Overrides | undefined {
    const stat = lstatSync(this.#path, { throwIfNoEntry: false });
    // Anyone may write to /dev/shm.
    if (!stat?.isFile() || stat.uid !== process.getuid?.() || stat.mode & 0o077) return undefined;
    if (stat.size > MAX_FILE_BYTES) throw new Error(`it has ${stat.size} bytes`);
    const { format, ...overrides } = JSON.parse(readFileSync(this.#path, "utf8"));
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
    const fresh = `${this.#path}.${randomUUID()}`;
    try {
      writeFileSync(fresh, JSON.stringify({ format: FORMAT, ...overrides }), { flag: "wx", mode: 0o600 });
      renameSync(fresh, this.#path);
    } catch (error) {
      rmSync(fresh, { force: true });
      throw new Fault("IO_FAILED", `cannot store the defaults: ${messageOf(error)}`, {
        errno: errnoOf(error),
        path: this.#path,
      });
    }
  }
}

function isInMemory(directory: string): boolean {
  try {
    return [TMPFS_MAGIC, RAMFS_MAGIC].includes(statfsSync(directory).type);
  } catch {
    return false;
  }
}
