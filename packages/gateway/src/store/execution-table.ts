import type { Database } from "better-sqlite3";
import type { ExecRecord, StartRequest } from "../execs/record.ts";
import type { Sealer } from "./secrets.ts";

/** A record, less what its log tells. The log has a `truncated` and a `masked` of its own, which add to these. */
export type StoredRecord = Omit<ExecRecord, "outputBytes">;

/** What it takes to start an execution or to resume it. It is sealed, and deleted at the end. */
export interface Start {
  request: StartRequest;
  ownerKey: string;
  /** The texts to mask in what is stored. */
  secrets: string[];
  /** Those of them that are masked in live output too. A start that was sealed under schema 1 has none. */
  liveSecrets?: string[];
}

export interface Row {
  /** The key of its log, and its place in lists. */
  number: number;
  record: StoredRecord;
  fingerprint: string | null;
  instanceId: string;
  /** The guest has answered the start, which must never be sent again. */
  started: boolean;
}

export interface Filter {
  guest?: string;
  status?: string;
  /** A record must have every one of these. */
  labels?: [key: string, value: string][];
  before?: number;
  limit: number;
}

type Columns = Omit<Row, "record" | "started"> & { record: string; started: number };
const SELECT = "SELECT number, record, fingerprint, instance_id AS instanceId, started FROM executions";
const HAS_LABEL = " AND EXISTS (SELECT 1 FROM json_each(record, '$.labels') WHERE key = ? AND value = ?)";

export class ExecutionTable {
  constructor(
    private readonly database: Database,
    private readonly sealer: Sealer,
  ) {}

  add(row: Omit<Row, "number" | "started">, idempotencyKey: string | undefined, start: Start): Row {
    const { record, fingerprint, instanceId } = row;
    const { lastInsertRowid } = this.database
      .prepare(
        `INSERT INTO executions (id, guest, status, record, idempotency_key, fingerprint, instance_id, sealed_start)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?)`,
      )
      .run(
        ...[record.id, record.guest, record.status, JSON.stringify(record)],
        ...[idempotencyKey ?? null, fingerprint, instanceId, this.sealer.seal(start)],
      );
    return { ...row, number: Number(lastInsertRowid), started: false };
  }

  /** A record that has finished loses its start. `alongside` is part of the same transaction. */
  save({ number, record, started }: Row, alongside?: () => void): void {
    const { status, finishedAt } = record;
    const finishedMs = finishedAt === null ? null : Date.parse(finishedAt);
    const update = this.database.prepare(
      `UPDATE executions SET record = @record, status = @status, started = @started, finished_ms = @finishedMs,
       sealed_start = iif(@finishedMs IS NULL, sealed_start, NULL) WHERE number = @number`,
    );
    this.database.transaction(() => {
      alongside?.();
      update.run({ number, status, finishedMs, record: JSON.stringify(record), started: Number(started) });
    })();
  }

  get(id: string): Row | undefined {
    return this.#select("WHERE id = ?", id)[0];
  }

  withKey(guest: string, idempotencyKey: string): Row | undefined {
    return this.#select("WHERE guest = ? AND idempotency_key = ?", guest, idempotencyKey)[0];
  }

  /** Newest first. */
  list({ guest, status, labels = [], before = Number.MAX_SAFE_INTEGER, limit }: Filter): Row[] {
    const clauses = `WHERE number < ? AND guest = coalesce(?, guest) AND status = coalesce(?, status)
                     ${HAS_LABEL.repeat(labels.length)} ORDER BY number DESC LIMIT ?`;
    return this.#select(clauses, before, guest ?? null, status ?? null, ...labels.flat(), limit);
  }

  unfinished(): [Row, Start][] {
    const sealed = this.database.prepare<[number], Buffer>("SELECT sealed_start FROM executions WHERE number = ?");
    const startOf = (row: Row): Start => this.sealer.open(sealed.pluck().get(row.number) as Buffer);
    return this.#select("WHERE finished_ms IS NULL").map((row) => [row, startOf(row)]);
  }

  /** Those that have finished, and whose guest may still hold their output. */
  unreleased(): Row[] {
    return this.#select("WHERE finished_ms IS NOT NULL AND NOT released");
  }

  markReleased({ number }: Row): void {
    this.database.prepare("UPDATE executions SET released = 1 WHERE number = ?").run(number);
  }

  remove({ number }: Row): void {
    this.database.prepare("DELETE FROM executions WHERE number = ?").run(number);
  }

  /** Returns how many it removed. */
  removeFinishedBefore(timeMs: number, limit: number): number {
    const old = "SELECT number FROM executions WHERE finished_ms < ? LIMIT ?";
    return this.database.prepare(`DELETE FROM executions WHERE number IN (${old})`).run(timeMs, limit).changes;
  }

  #select(clauses: string, ...values: unknown[]): Row[] {
    return this.database
      .prepare<unknown[], Columns>(`${SELECT} ${clauses}`)
      .all(...values)
      .map((row) => ({ ...row, record: JSON.parse(row.record), started: row.started === 1 }));
  }
}
