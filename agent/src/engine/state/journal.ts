// The state directory's one file: lines of JSON, a header and then entries, of which the last about
// an id counts. A line is written straight to the kernel with no fsync, so it survives the agent's
// death at the cost of one system call. A line that does not parse is skipped.
import { closeSync, mkdirSync, openSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { errnoOf } from "../../fault.ts";
import { log } from "../../log.ts";
import type { ExecutionRecord } from "../record.ts";
import { readStat } from "../tree/proc.ts";

const FORMAT = 1;
const FILE = "journal.jsonl";
/** The file is rewritten when it has grown by this much, and has doubled. */
const MIN_GROWTH_BYTES = 16 * 1024 * 1024;

interface Header {
  format: number;
  bootId: string;
  agent: { pid: number; startTime: number | undefined };
}

export interface StoredExecution {
  record: ExecutionRecord;
  outputBytes: number;
  truncated: boolean;
  /** Its processes may be running. */
  live: boolean;
  /** Of `record.pid`, in clock ticks since boot. */
  startTime?: number;
  scriptPath?: string;
}

export type Entry = { execution: StoredExecution } | { used: [id: string, fingerprint: number][] };

export interface StoredState {
  /** Pids mean nothing after a reboot. */
  sameBoot: boolean;
  executions: StoredExecution[];
  usedIds: Map<string, number>;
}

export class Journal {
  readonly #path: string;
  readonly #bootId = readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim();
  #fd: number | undefined;
  #bytes = 0;
  #rewriteAt = 0;

  constructor(directory: string) {
    mkdirSync(directory, { recursive: true, mode: 0o700 });
    this.#path = join(directory, FILE);
  }

  get wantsRewrite(): boolean {
    return this.#bytes >= this.#rewriteAt;
  }

  load(): StoredState {
    const lines = this.#readLines();
    // A power cut can take any part of the file, the header too. Nothing of that boot runs any more.
    const header = lines[0] && "format" in lines[0] ? (lines.shift() as Header) : undefined;
    const state: StoredState = { sameBoot: header?.bootId === this.#bootId, executions: [], usedIds: new Map() };
    if (header && header.format !== FORMAT) {
      throw new Error(
        `${this.#path} has format ${header.format}, and this agent reads format ${FORMAT}: use a newer agent, or remove the file`,
      );
    }
    const other = header && state.sameBoot ? readStat(header.agent.pid) : undefined;
    if (other && !other.dead && other.pid !== process.pid && other.startTime === header?.agent.startTime) {
      throw new Error(
        `${this.#path} is in use by the agent with pid ${other.pid}: give each agent its own --state-dir`,
      );
    }
    const executions = new Map<string, StoredExecution>();
    for (const entry of lines) {
      if ("execution" in entry) {
        executions.set(entry.execution.record.id, entry.execution);
        state.usedIds.delete(entry.execution.record.id);
      } else if ("used" in entry) {
        for (const [id, fingerprint] of entry.used) {
          executions.delete(id);
          state.usedIds.set(id, fingerprint);
        }
      }
    }
    return { ...state, executions: [...executions.values()] };
  }

  append(entry: Entry): void {
    // The newline comes first, so that a torn line cannot take the next one with it.
    this.#bytes += write(this.#fd as number, `\n${JSON.stringify(entry)}`);
  }

  /** Replaces the file in one step. After a failure the old one goes on, and the next try is put off. */
  rewrite(entries: Iterable<Entry>): void {
    this.#rewriteAt = this.#bytes + MIN_GROWTH_BYTES;
    const header: Header = {
      format: FORMAT,
      bootId: this.#bootId,
      agent: { pid: process.pid, startTime: readStat(process.pid)?.startTime },
    };
    const fd = openSync(`${this.#path}.new`, "w", 0o600);
    let bytes = 0;
    try {
      bytes += write(fd, JSON.stringify(header));
      for (const entry of entries) bytes += write(fd, `\n${JSON.stringify(entry)}`);
      renameSync(`${this.#path}.new`, this.#path);
    } catch (error) {
      closeSync(fd);
      // On a full disk, it would keep the room that the next start needs.
      rmSync(`${this.#path}.new`, { force: true });
      throw error;
    }
    if (this.#fd !== undefined) closeSync(this.#fd);
    this.#fd = fd;
    this.#bytes = bytes;
    this.#rewriteAt = bytes + Math.max(bytes, MIN_GROWTH_BYTES);
  }

  #readLines(): (Header | Entry)[] {
    let text: string;
    try {
      text = readFileSync(this.#path, "utf8");
    } catch (error) {
      if (errnoOf(error) === "ENOENT") return [];
      throw error;
    }
    return text.split("\n").flatMap((line, index) => {
      try {
        if (line.startsWith("{")) return [JSON.parse(line)];
      } catch {}
      if (line !== "") log("warn", "journal-line-skipped", { path: this.#path, line: index + 1 });
      return [];
    });
  }
}

function write(fd: number, text: string): number {
  writeFileSync(fd, text);
  return text.length;
}
