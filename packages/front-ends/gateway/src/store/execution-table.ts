import { setImmediate } from "node:timers/promises";
import type { Database, Statement } from "better-sqlite3";
import { searchableCommand } from "../execs/command-line.ts";
import { type Outcome, outcomeOf } from "../execs/outcome.ts";
import type { ExecRecord, StartRequest } from "../execs/record.ts";
import type { Sealer } from "./secrets.ts";

/** A record without the length of its log. The log has its own `truncated` and `masked`, which `describe` merges in. */
export type StoredRecord = Omit<ExecRecord, "outputBytes">;

/** What is needed to start or resume an execution. It is stored encrypted, and deleted when the execution finishes. */
export interface Start {
  request: StartRequest;
  ownerKey: string;
  /** The texts to mask in what is stored. */
  secrets: string[];
  /** The subset of `secrets` that is also masked in live output. It is absent from a start stored under schema 1. */
  liveSecrets?: string[];
}

export interface Row {
  /** The row's number, which identifies the execution's log and orders lists. */
  number: number;
  record: StoredRecord;
  /** A keyed hash of the request, if it came with an Idempotency-Key. A repeat must match it. */
  fingerprint: string | null;
  instanceId: string;
  /** The guest has answered the start, which must never be sent again. */
  started: boolean;
}

export interface Filter {
  guest?: string;
  status?: string;
  outcome?: Outcome;
  exitCode?: number;
  /** A part of its command line, in any case. */
  command?: string;
  /** A record must have every one of these. */
  labels?: [key: string, value: string][];
  before?: number;
  limit: number;
}

export interface Count {
  guest: string;
  outcome: Outcome;
  count: number;
}

type Finished = { number: number; id: string; finishedMs: number };
type Columns = Omit<Row, "record" | "started"> & { record: string; started: number };
const SELECT = "SELECT number, record, fingerprint, instance_id AS instanceId, started FROM executions";
const HAS_LABEL = "EXISTS (SELECT 1 FROM json_each(record, '$.labels') WHERE key = ? AND value = ?)";
/** SQLite blocks the gateway while it reads, so one query looks at no more executions than this. */
const SLICE_ROWS = 2000;

export class ExecutionTable {
  readonly #insert: Statement;

  constructor(
    private readonly database: Database,
    private readonly sealer: Sealer,
  ) {
    this.#insert = database.prepare(
      `INSERT INTO executions
         (id, guest, status, outcome, command, record, idempotency_key, fingerprint, instance_id, sealed_start)
       VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
    );
  }

  add(row: Omit<Row, "number" | "started">, idempotencyKey: string | undefined, start: Start): Row {
    const { record, fingerprint, instanceId } = row;
    const { lastInsertRowid } = this.#insert.run(
      ...[record.id, record.guest, record.status, outcomeOf(record), searchableCommand(record.argv)],
      ...[JSON.stringify(record), idempotencyKey ?? null, fingerprint, instanceId, this.sealer.seal(start)],
    );
    return { ...row, number: Number(lastInsertRowid), started: false };
  }

  /** Updates the row, and deletes its `Start` if the record is final. `alongside` runs in the same transaction. */
  save({ number, record, started }: Row, alongside?: () => void): void {
    const { status, finishedAt } = record;
    const finishedMs = finishedAt === null ? null : Date.parse(finishedAt);
    const update = this.database.prepare(
      `UPDATE executions SET record = @record, status = @status, started = @started, finished_ms = @finishedMs,
       outcome = @outcome, command = @command,
       sealed_start = iif(@finishedMs IS NULL, sealed_start, NULL) WHERE number = @number`,
    );
    const searched = { outcome: outcomeOf(record), command: searchableCommand(record.argv) };
    this.database.transaction(() => {
      alongside?.();
      update.run({ ...searched, number, status, finishedMs, record: JSON.stringify(record), started: Number(started) });
    })();
  }

  get(id: string): Row | undefined {
    return this.#select("WHERE id = ?", id)[0];
  }

  withKey(guest: string, idempotencyKey: string): Row | undefined {
    return this.#select("WHERE guest = ? AND idempotency_key = ?", guest, idempotencyKey)[0];
  }

  /** Newest first. Other requests are served between the slices of a long search. */
  async list(filter: Filter, signal: AbortSignal): Promise<Row[]> {
    const { sql, values } = conditionsOf(filter);
    const clauses = `WHERE number <= ? AND number > ? ${sql} ORDER BY number DESC LIMIT ?`;
    const newest = this.database
      .prepare<[number], number>("SELECT max(number) FROM executions WHERE number < ?")
      .pluck();
    const rows: Row[] = [];
    for (let top = newest.get(filter.before ?? Number.MAX_SAFE_INTEGER); top; top = newest.get(top - SLICE_ROWS + 1)) {
      rows.push(...this.#select(clauses, top, top - SLICE_ROWS, ...values, filter.limit - rows.length));
      if (rows.length === filter.limit || signal.aborted) break;
      await setImmediate();
    }
    return rows;
  }

  /** Triggers maintain the counts, so this costs the same however many executions there are. */
  counts(): Count[] {
    return this.database.prepare<[], Count>("SELECT * FROM counts WHERE count > 0 ORDER BY guest").all();
  }

  unfinished(): [Row, Start][] {
    const sealed = this.database.prepare<[number], Buffer>("SELECT sealed_start FROM executions WHERE number = ?");
    const startOf = (row: Row): Start => this.sealer.open(sealed.pluck().get(row.number) as Buffer);
    return this.#select("WHERE finished_ms IS NULL").map((row) => [row, startOf(row)]);
  }

  /**
   * The finished executions that have not been released in their guest, which may therefore still hold their output.
   */
  unreleased(): Row[] {
    return this.#select("WHERE finished_ms IS NOT NULL AND NOT released");
  }

  markReleased({ number }: Row): void {
    this.database.prepare("UPDATE executions SET released = 1 WHERE number = ?").run(number);
  }

  remove({ number }: Pick<Row, "number">): void {
    this.database.prepare("DELETE FROM executions WHERE number = ?").run(number);
  }

  /** The number of any one execution that finished before this time. */
  oneFinishedBefore(timeMs: number): number | undefined {
    const sql = "SELECT number FROM executions WHERE finished_ms < ? LIMIT 1";
    return this.database.prepare<[number], number>(sql).pluck().get(timeMs);
  }

  /** The earliest execution that finished at this time or later and still has stored output. */
  firstFinishedWithOutput(timeMs: number): Finished | undefined {
    const sql = `SELECT number, id, finished_ms AS finishedMs FROM executions
      WHERE finished_ms >= ? AND EXISTS (SELECT 1 FROM chunks WHERE execution = number) ORDER BY finished_ms LIMIT 1`;
    return this.database.prepare<[number], Finished>(sql).get(timeMs);
  }

  #select(clauses: string, ...values: unknown[]): Row[] {
    return this.database
      .prepare<unknown[], Columns>(`${SELECT} ${clauses}`)
      .all(...values)
      .map((row) => ({ ...row, record: JSON.parse(row.record), started: row.started === 1 }));
  }
}

/**
 * Builds the SQL for a filter. The caller's text is always a bound value, and `instr`, unlike `LIKE`, has no wildcards.
 */
function conditionsOf({ guest, status, outcome, exitCode, command, labels = [] }: Filter) {
  const all: [sql: string, ...values: unknown[]][] = [
    ["guest = ?", guest],
    ["status = ?", status],
    ["outcome = ?", outcome],
    ["instr(command, ?)", command?.toLowerCase()],
    ["record ->> 'exitCode' = ?", exitCode],
    ...labels.map((label): [string, ...string[]] => [HAS_LABEL, ...label]),
  ];
  const given = all.filter(([, value]) => value !== undefined);
  return { sql: given.map(([sql]) => `AND ${sql}`).join(" "), values: given.flatMap(([, ...values]) => values) };
}
