// Reads the journal that an earlier agent wrote. Whatever the file holds, this takes bounded memory and lets the agent
// start, and anything that it cannot keep is logged. It throws only if a living agent is using the directory.
import { messageOf } from "../../fault.ts";
import { log } from "../../log.ts";
import { readStat } from "../../os/proc.ts";
import { recordBytes, shorten } from "../record.ts";
import { type IdUse, shortFingerprint, UNKNOWN_COMMAND, type UsedIds } from "../used-ids.ts";
import { type Entry, FORMAT, type Header, parseEntry, type StoredExecution } from "./entries.ts";
import type { Journal } from "./journal.ts";
import { storedCostBytes } from "./store.ts";

/** The share of the budget that loaded records may take. Past it, they are shortened or only their ids are kept. */
const RECORDS_SHARE = 1 / 4;

export interface StoredState {
  /** The journal was written during this boot, so the pids in it are meaningful. */
  sameBoot: boolean;
  /** The journal was written during an earlier boot. If its header is damaged, both this and `sameBoot` are false. */
  rebooted: boolean;
  executions: StoredExecution[];
}

class DirectoryInUse extends Error {}

/** Returns the stored records, oldest first, and puts the ids of all others into `usedIds`. */
export function loadState(journal: Journal, usedIds: UsedIds, budgetBytes: number): StoredState {
  const loader = new Loader(journal, usedIds, budgetBytes * RECORDS_SHARE);
  try {
    for (const line of journal.lines()) loader.read(line);
  } catch (error) {
    if (error instanceof DirectoryInUse) throw error;
    log("warn", "state-not-read", { path: journal.path, error: messageOf(error), movedTo: trySetAside(journal) });
  }
  return loader.finish();
}

function trySetAside(journal: Journal): string | undefined {
  try {
    return journal.setAside();
  } catch {
    return undefined;
  }
}

class Loader {
  #sameBoot = false;
  #rebooted = false;
  readonly #executions = new Map<string, { stored: StoredExecution; bytes: number }>();
  /** The ids of the executions that have no process. Their records are the first to be dropped. */
  readonly #settled = new Set<string>();
  #bytes = 0;
  readonly #notKept = { damagedLines: 0, shortenedRecords: 0, records: 0, idLines: 0 };

  constructor(
    private readonly journal: Journal,
    private readonly usedIds: UsedIds,
    private readonly maxBytes: number,
  ) {}

  read(line: string): void {
    const entry = line.startsWith("{") ? parseEntry(line) : undefined;
    if (entry) {
      this.#apply(entry);
      return;
    }
    this.#notKept.damagedLines++;
    // An id that appears in a damaged line may have run, so it is kept as used. There can be several, if the damage has
    // joined lines.
    for (const [, id] of line.matchAll(/"id":"([\w.-]{1,128})"/g)) this.#noteUnknown(id as string);
  }

  finish(): StoredState {
    if (Object.values(this.#notKept).some((count) => count > 0))
      log("warn", "state-not-kept", { path: this.journal.path, ...this.#notKept });
    return {
      sameBoot: this.#sameBoot,
      rebooted: this.#rebooted,
      executions: Array.from(this.#executions.values(), ({ stored }) => stored),
    };
  }

  #apply(entry: Entry): void {
    if ("format" in entry) {
      this.#checkHeader(entry);
    } else if ("execution" in entry) {
      this.#keep(entry.execution);
    } else if ("change" in entry) {
      const { record, ...progress } = entry.change;
      const known = this.#executions.get(record.id)?.stored;
      if (known) this.#keep({ ...progress, record: { ...known.record, ...record } });
      else this.#noteUnknown(record.id);
    } else if ("sizes" in entry) {
      for (const [id, outputBytes] of entry.sizes) {
        const known = this.#executions.get(id);
        if (known) known.stored.outputBytes = outputBytes;
      }
    } else if ("used" in entry) {
      for (const [id, use, generated] of entry.used) this.#keepOnlyId(id, use, !generated);
    } else if (this.#roomForIds()) {
      this.usedIds.import(Buffer.from(entry.ids, "base64"), entry.chosen && !this.#rebooted);
    }
  }

  #checkHeader({ format, bootId, agent }: Header): void {
    const sameBoot = bootId === this.journal.bootId;
    const other = agent && sameBoot ? readStat(agent.pid) : undefined;
    if (other && !other.dead && other.pid !== this.journal.agentPid && other.startTime === agent?.startTime) {
      const { path } = this.journal;
      throw new DirectoryInUse(
        `${path} is in use by the agent with pid ${other.pid}: give each agent its own --state-dir`,
      );
    }
    if (format > FORMAT) throw new Error(`it has format ${format}, and this agent reads up to format ${FORMAT}`);
    this.#sameBoot = sameBoot;
    this.#rebooted = !sameBoot;
  }

  #keep(stored: StoredExecution): void {
    const { record } = stored;
    this.#bytes -= this.#executions.get(record.id)?.bytes ?? 0;
    if (this.#bytes + recordBytes(record) > this.maxBytes / 2 && !record.shortened) {
      Object.assign(record, shorten(record.command, record.args, record.envNames));
      if (record.shortened) this.#notKept.shortenedRecords++;
    }
    const bytes = recordBytes(record) + storedCostBytes(record);
    this.#bytes += bytes;
    this.#executions.set(record.id, { stored, bytes });
    if (stored.live) this.#settled.delete(record.id);
    else this.#settled.add(record.id);
    while (this.#bytes > this.maxBytes) {
      const [oldestId] = this.#settled.size > 0 ? this.#settled : this.#executions.keys();
      const oldest = this.#executions.get(oldestId as string)?.stored.record;
      this.#keepOnlyId(oldestId as string, shortFingerprint(oldest?.fingerprint), !oldest?.generatedId);
      this.#notKept.records++;
    }
  }

  #noteUnknown(id: string): void {
    if (!this.#executions.has(id) && this.usedIds.get(id) === undefined) this.#keepOnlyId(id, UNKNOWN_COMMAND, true);
  }

  #keepOnlyId(id: string, use: IdUse, chosen: boolean): void {
    this.#bytes -= this.#executions.get(id)?.bytes ?? 0;
    this.#executions.delete(id);
    this.#settled.delete(id);
    if (this.#roomForIds()) this.usedIds.add(id, use, chosen && !this.#rebooted);
  }

  /**
   * Ids are dropped only when the table is so full that every start with a chosen id is refused, so a dropped id still
   * cannot run again.
   */
  #roomForIds(): boolean {
    if (this.usedIds.overflowing) this.#notKept.idLines++;
    return !this.usedIds.overflowing;
  }
}
