// What SetDefaults and Restored have changed. It may hold secrets, so it is stored only in memory-backed files.
import { createHash, randomUUID } from "node:crypto";
import { lstatSync, readFileSync, renameSync, rmSync, statfsSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { errnoOf, Fault, messageOf } from "../fault.ts";

const FORMAT = 1;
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
    const inMemory = [TMPFS_MAGIC, RAMFS_MAGIC].includes(statfsSync(stateDirectory).type);
    this.#path = inMemory ? join(stateDirectory, "defaults.json") : join(memoryDirectory, name);
  }

  load(): Overrides | undefined {
    const stat = lstatSync(this.#path, { throwIfNoEntry: false });
    // Anyone may write to /dev/shm.
    if (!stat?.isFile() || stat.uid !== process.getuid?.() || stat.mode & 0o077) return undefined;
    const { format, ...overrides } = JSON.parse(readFileSync(this.#path, "utf8"));
    if (format === FORMAT) return overrides;
    throw new Error(
      `${this.#path} has format ${format}, and this agent reads format ${FORMAT}: use a newer agent, or remove the file`,
    );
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
