// Checks execution ids: which are valid, that similar ones stay distinct, and what uses an id up. A refused start
// leaves its id free, while a Cancel that arrives first blocks a later start with that id.
import { EXECUTION_ID_PATTERN, Status, StopCause } from "@guestwire/protocol";
import { BackendError } from "../backend/backend.ts";
import { fromRpcError } from "../backend/errors.ts";
import type { Case } from "../case.ts";
import { sharesItsBackend } from "./support/connections.ts";
import { refused } from "./support/errors.ts";
import { namingCalls } from "./support/naming-calls.ts";
import { COUNT, fourAtATime, meanwhile, range, runs, SLEEP } from "./support/programs.ts";
import { OWNER, type Start } from "./support/reader.ts";
import { code, recordOf } from "./support/records.ts";
import { execute, waysToStart } from "./support/ways.ts";

export const ids: Case[] = [
  {
    name: "once/id-syntax",
    rules: ["4.1"],
    needs: ["protocol"],
    async run(t) {
      for (const { name, run } of waysToStart(t)) {
        const longest = t.id(`${t.id()}_.-Z`.padEnd(128, "9"));
        t.like(`${name} with 128 characters`, await run({ command: "true", id: longest }), { record: { id: longest } });
        for (const id of [`${longest}9`, "-a", ".a", "_a", "a/b", "a b", " a", "a:b", "é", "aé", "a\n", "a\0"]) {
          await refused(t, `${name} with the id ${JSON.stringify(id)}`, run({ ...t.sh(COUNT), id }), /^id$/);
        }
      }
      t.equal("the count of runs", await runs(t), 0);
    },
  },
  {
    name: "once/ids-that-look-alike",
    rules: ["4.1", "4.2"],
    needs: ["protocol"],
    async run(t) {
      const stem = `0${t.id()}`;
      const endings = ["", "a", "A", ".", "..", "-", "_"];
      const long = ["a", "b"].map((last) => stem.padEnd(127, "x") + last);
      const all = [...endings.map((ending) => stem + ending), ...long, `Z${stem}`].map((id) => t.id(id));
      for (const id of all) t.like(`the id ${id}`, await execute(t, { ...t.sh(COUNT), id }), { record: { id } });
      t.equal("the count of runs", await runs(t), all.length);
    },
  },
  {
    name: "once/no-id-always-runs",
    rules: ["4.1"],
    needs: ["protocol"],
    async run(t) {
      const made = new Set<string>();
      const starts = waysToStart(t).flatMap((way) => [way, way, way, way]);
      await fourAtATime(starts, async ({ name, run }) => {
        const { record } = await run({ ...t.sh(COUNT), id: "", abandonAfterMs: 60_000 });
        t.match(`the id that ${name} was given`, record.id, EXECUTION_ID_PATTERN);
        made.add(record.id);
      });
      t.equal("the count of ids", made.size, starts.length);
      t.equal("the count of runs", await runs(t), starts.length);
    },
  },
  {
    name: "once/made-up-id-is-used",
    rules: ["4.1", "4.2", "4.7"],
    needs: ["protocol"],
    async run(t) {
      for (const fields of [{ id: "" }, { id: t.id(), generatedId: true }]) {
        const { record } = await execute(t, { ...t.sh(COUNT), ...fields });
        const error = await execute(t, { ...t.sh(COUNT), ...fields, id: record.id }).then(
          () => undefined,
          fromRpcError,
        );
        // Parallel cases may have evicted the result by now, which gives EXPIRED.
        if (error && !(error instanceof BackendError && error.code === "EXPIRED")) throw error;
      }
      t.equal("the count of runs", await runs(t), 2);
    },
  },
  {
    name: "once/refusal-leaves-the-id",
    rules: ["4.4"],
    needs: ["protocol"],
    async run(t) {
      const faults: Start[] = [
        { cwd: "relative" },
        { env: { "": "x" } },
        { timeoutMs: 0 },
        { args: ["x".repeat(t.limits.maxArgBytes + 1)] },
        { requiredCapabilities: ["no-such-thing"] },
        { instanceId: "another" },
        ...(t.has("user") ? [] : [{ user: "0" }]),
        ...(t.has("limits.pids") ? [] : [{ limits: { pids: 16 } }]),
      ];
      const ways = waysToStart(t);
      for (const { name, run } of ways) {
        const request = { ...t.sh(COUNT), id: t.id() };
        for (const fault of faults) await t.rejects(`a refused ${name}`, run({ ...request, ...fault }));
        // Asking about an id does not use it up either.
        for (const [method, call] of namingCalls(t, { id: request.id })) {
          await t.rejects(`${method} after a refused ${name}`, call(), "NOT_FOUND");
        }
        t.like(`${name} under that id`, await run(request), { record: { exit: code(0) } });
      }
      t.equal("the count of runs", await runs(t), ways.length);
    },
  },
  {
    name: "once/cancel-before-start",
    rules: ["4.5", "5.13"],
    needs: ["exec"],
    async run(t) {
      for (const options of [{}, { noWait: true }, { instanceId: t.info.instanceId, killGraceMs: 0 }]) {
        const id = t.id();
        const nothing = { exit: undefined, pid: undefined, succeeded: false };
        const barred = { id, status: Status.CANCELLED, cause: StopCause.CANCEL, ...nothing };
        t.like("Cancel's record", (await t.process.cancel({ id, ...options })).record, barred);
        for (const { name, run } of waysToStart(t)) {
          await t.rejects(`a later ${name}`, run({ ...t.sh(COUNT), id }), "ABORTED");
          await t.rejects(`a later ${name} of another command`, run({ ...t.sh(COUNT, "x"), id }), "ABORTED");
        }
        t.like("Get's record", await recordOf(t, id), barred);
        t.like("a second Cancel's record", (await t.process.cancel({ id })).record, barred);
      }
      t.equal("the count of runs", await runs(t), 0);
    },
  },
  {
    name: "once/cancel-races-start",
    rules: ["4.5"],
    needs: ["exec"],
    async run(t) {
      for (const round of range(0, 11)) {
        const id = t.id();
        const request = { ...t.sh(`exec ${SLEEP}`), id };
        const call = round % 2 ? t.process.exec(request) : t.process.spawn({ ...request, ownerKey: OWNER });
        const starting = call.then(() => undefined, fromRpcError);
        if (round >= 4) await t.sleep(round >> 2);
        await t.within("the answer of a Cancel that raced its start", t.process.cancel({ id }));
        const error = await t.within("the answer of a start that raced its Cancel", starting);
        if (error && !(error instanceof BackendError && error.code === "ABORTED")) throw error;
        const { status, pid } = await recordOf(t, id);
        t.equal("the status, whichever came first", Status[status], "CANCELLED");
        t.ok("no program runs", pid === undefined || !(await t.alive(pid)), `process ${pid} is alive`);
      }
    },
  },
  {
    name: "once/cancel-overtakes-start",
    rules: ["4.5"],
    needs: ["exec"],
    async run(t) {
      if (!sharesItsBackend(t)) t.unsupported("a second connection may lead to another backend");
      const relay = await t.relay();
      const { process, system } = t.connect({ target: relay.target });
      await system.info({});
      relay.stall("up");
      const id = t.id();
      const delayed = meanwhile(process.spawn({ ...t.sh(COUNT), id, ownerKey: OWNER }));
      await t.process.cancel({ id });
      relay.resume();
      await t.rejects("the delayed Spawn", delayed, "ABORTED");
      t.equal("the count of runs", await runs(t), 0);
    },
  },
];
