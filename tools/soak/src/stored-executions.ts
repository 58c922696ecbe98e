// What the gateway's database must hold. A job checks its durable execution as it runs, and leaves it stored. At the
// end of the round, after any number of further kills, every record and log is read again and then deleted.
import { inspect, isDeepStrictEqual } from "node:util";
import type { Gateway } from "./gateway.ts";
import type { Tally } from "./tally.ts";

export interface StoredExecution {
  status: string;
  exitCode: number | null;
  /** All that the program printed. Undefined if the log is rightly incomplete. */
  log: string | undefined;
  /** How often the gateway had been killed when the execution began. */
  killsBefore: number;
}

export class StoredExecutions {
  readonly #expected = new Map<string, StoredExecution>();

  constructor(
    private readonly gateway: Gateway,
    private readonly tally: Tally,
  ) {}

  expect(id: string, execution: StoredExecution): void {
    this.#expected.set(id, execution);
  }

  /** Resolves with the problems that it found. No job may be running. */
  async auditAndDelete(): Promise<string[]> {
    const { gateway } = this;
    const problems: string[] = [];
    for (const { id, status, exitCode, argv } of await this.#listRecords()) {
      const expected = this.#expected.get(id);
      if (!expected) {
        problems.push(`the gateway holds ${id} (${status}), which no job has seen end: ${argv.at(-1)}`);
        continue;
      }
      this.#expected.delete(id);
      const { killsBefore, ...wanted } = expected;
      const log = wanted.log === undefined ? undefined : await gateway.call("GET", `/v1/execs/${id}/log`);
      const found = { status, exitCode, log };
      if (!isDeepStrictEqual(found, wanted))
        problems.push(`the gateway stored ${id} wrongly: ${inspect({ found, wanted }, { maxStringLength: 200 })}`);
      if (log && gateway.kills > killsBefore) this.tally.add("stored logs read after a kill");
      await gateway.call("DELETE", `/v1/execs/${id}`);
    }
    for (const id of this.#expected.keys()) problems.push(`the gateway has lost the record of ${id}`);
    this.#expected.clear();
    return problems;
  }

  async #listRecords(): Promise<(Pick<StoredExecution, "status" | "exitCode"> & { id: string; argv: string[] })[]> {
    const records = [];
    for (let query = ""; ; ) {
      const { execs, next } = JSON.parse(await this.gateway.call("GET", `/v1/execs?limit=1000${query}`));
      records.push(...execs);
      if (next === null) return records;
      query = `&before=${next}`;
    }
  }
}
