import { closeSync, openSync } from "node:fs";
import type { Database } from "better-sqlite3";
import { searchableCommand } from "../execs/command-line.ts";
import { outcomeOf } from "../execs/outcome.ts";
import { loadSqlite } from "./load-sqlite.ts";

/** Step N takes the schema from version N to N + 1. A released step never changes: fixtures/ has a sample of each. */
const MIGRATIONS = [
  `CREATE TABLE guests (name TEXT PRIMARY KEY, sealed_entry BLOB NOT NULL) STRICT;
   CREATE TABLE executions (
     number INTEGER PRIMARY KEY AUTOINCREMENT,
     id TEXT NOT NULL UNIQUE,
     guest TEXT NOT NULL,
     status TEXT NOT NULL,
     finished_ms INTEGER,
     record TEXT NOT NULL,
     idempotency_key TEXT,
     fingerprint TEXT,
     instance_id TEXT NOT NULL,
     started INTEGER NOT NULL DEFAULT 0,
     released INTEGER NOT NULL DEFAULT 0,
     sealed_start BLOB,
     UNIQUE (guest, idempotency_key)
   ) STRICT;
   CREATE INDEX executions_by_end ON executions (finished_ms);
   CREATE TABLE logs (
     execution INTEGER PRIMARY KEY REFERENCES executions ON DELETE CASCADE,
     position INTEGER NOT NULL,
     sequence INTEGER NOT NULL,
     stdout INTEGER NOT NULL,
     stderr INTEGER NOT NULL,
     truncated INTEGER NOT NULL,
     sealed_held BLOB
   ) STRICT;
   CREATE TABLE chunks (
     execution INTEGER NOT NULL REFERENCES executions ON DELETE CASCADE,
     sequence INTEGER NOT NULL,
     position INTEGER NOT NULL,
     stream TEXT NOT NULL,
     bytes BLOB NOT NULL
   ) STRICT;
   CREATE INDEX chunks_by_sequence ON chunks (execution, sequence);
   CREATE INDEX chunks_by_position ON chunks (execution, position);
   CREATE INDEX chunks_by_stream ON chunks (execution, stream, sequence);`,
  // Schema 1 did not record what was masked, but its masks were always at least eight asterisks in a row.
  `ALTER TABLE chunks ADD COLUMN masked INTEGER NOT NULL DEFAULT 0;
   ALTER TABLE logs ADD COLUMN masked INTEGER NOT NULL DEFAULT 0;
   UPDATE chunks SET masked = 1 WHERE instr(bytes, CAST('********' AS BLOB));
   UPDATE logs SET masked = 1 WHERE execution IN (SELECT execution FROM chunks WHERE masked);
   UPDATE executions SET record = json_set(record,
     '$.masked', json(iif(instr(record, '********'), 'true', 'false')),
     '$.truncated', json(iif(status = 'interrupted', 'true', 'false')),
     '$.outputLeftOpen', json('false'),
     '$.filterLeftRunning', json('false'));`,

  `UPDATE executions SET record = json_set(record, '$.limits', json('{}'), '$.labels', json('{}'));

   ALTER TABLE executions ADD COLUMN outcome TEXT NOT NULL DEFAULT 'running';
   ALTER TABLE executions ADD COLUMN command TEXT NOT NULL DEFAULT '';
   UPDATE executions SET outcome = outcome_of(record), command = searchable_command(record);
   CREATE INDEX executions_by_guest ON executions (guest);
   CREATE INDEX executions_by_outcome ON executions (outcome);
   CREATE INDEX executions_by_guest_and_outcome ON executions (guest, outcome);

   CREATE TABLE counts (guest TEXT, outcome TEXT, count INTEGER NOT NULL, PRIMARY KEY (guest, outcome)) STRICT;
   INSERT INTO counts SELECT guest, outcome, count(*) FROM executions GROUP BY guest, outcome;
   CREATE TRIGGER count_added AFTER INSERT ON executions BEGIN
     INSERT INTO counts VALUES (new.guest, new.outcome, 1) ON CONFLICT DO UPDATE SET count = count + 1;
   END;
   CREATE TRIGGER count_removed AFTER DELETE ON executions BEGIN
     UPDATE counts SET count = count - 1 WHERE guest = old.guest AND outcome = old.outcome;
     DELETE FROM counts WHERE guest = old.guest AND count = 0;
   END;
   CREATE TRIGGER count_ended AFTER UPDATE OF outcome ON executions WHEN new.outcome != old.outcome BEGIN
     UPDATE counts SET count = count - 1 WHERE guest = old.guest AND outcome = old.outcome;
     INSERT INTO counts VALUES (new.guest, new.outcome, 1) ON CONFLICT DO UPDATE SET count = count + 1;
   END;`,
];

export async function openDatabase(file: string): Promise<Database> {
  const Sqlite = await loadSqlite();
  // Create the file as private first. SQLite gives its write-ahead log the same mode.
  closeSync(openSync(file, "a", 0o600));
  const database = new Sqlite(file, { timeout: 1000 });
  try {
    // The lock keeps a second gateway out. The kernel releases it when this process ends, however it ends.
    database.pragma("locking_mode = EXCLUSIVE");
    database.pragma("journal_mode = WAL");
    // A commit has been written to the kernel when it returns, so it survives kill -9, though not a power cut.
    database.pragma("synchronous = NORMAL");
    database.pragma("secure_delete = FAST");
    database.pragma("foreign_keys = ON");
    database.transaction(() => migrate(database)).exclusive();
    return database;
  } catch (cause) {
    database.close();
    const { code, message } = cause as NodeJS.ErrnoException;
    const reason = code === "SQLITE_BUSY" ? "another gateway is using it: give each its own --data" : message;
    throw new Error(`cannot open ${file}: ${reason}`, { cause });
  }
}

function migrate(database: Database): void {
  const version = database.pragma("user_version", { simple: true }) as number;
  if (version > MIGRATIONS.length) {
    throw new Error(`its schema is version ${version}, and this guestwire knows up to ${MIGRATIONS.length}: upgrade`);
  }
  database.function("outcome_of", (record) => outcomeOf(JSON.parse(record as string)));
  database.function("searchable_command", (record) => searchableCommand(JSON.parse(record as string).argv));
  for (const step of MIGRATIONS.slice(version)) database.exec(step);
  database.pragma(`user_version = ${MIGRATIONS.length}`);
}
