// Checks when an execution takes a name and when it frees it. An execution holds its name for as long as it is active,
// and only one execution can hold a name at a time.
import { randomBytes, randomUUID } from "node:crypto";
import { AfterExit, Status } from "@guestwire/protocol";
import type { Case, Context } from "../case.ts";
import { casesIn } from "../case.ts";
import { idOf, newName } from "./support/execution-names.ts";
import { namingCalls } from "./support/naming-calls.ts";
import { COUNT, GATE, IDLE, longGrace, openGate, range, runs, SLEEP } from "./support/programs.ts";
import { start } from "./support/reader.ts";
import { finalRecord, recordOf, spawnOwned } from "./support/records.ts";
import { execute, waysToStart } from "./support/ways.ts";

const TAKEN = { code: "ALREADY_EXISTS", field: "name" } as const;

const nameCase = casesIn("names", ["names"]);

const runAs = (t: Context, name: string) => execute(t, { command: "true", name });

export const nameHolders: Case[] = [
  nameCase("every-way-to-start", ["28.1"], async (t) => {
    const name = newName(t);
    const { id } = await spawnOwned(t, { ...t.sh(SLEEP), name });
    for (const way of waysToStart(t)) await t.rejects(way.name, way.run({ ...t.sh(COUNT), name }), TAKEN);
    t.like("the holder", await recordOf(t, id), { status: Status.RUNNING });
    t.equal("the count of runs", await runs(t), 0);
    await t.process.cancel({ id });
    for (const way of waysToStart(t))
      t.like(`${way.name} afterwards`, await way.run({ command: "true", name }), { record: { name } });
  }),
  nameCase("one-of-several-at-once", ["28.1"], async (t) => {
    const name = newName(t);
    const starts = range(1, 4).map(() => spawnOwned(t, { ...t.sh(SLEEP), name }));
    const outcomes = await Promise.allSettled(starts);
    t.equal("the count of starts that succeeded", outcomes.filter(({ status }) => status === "fulfilled").length, 1);
    for (const [index, start] of starts.entries())
      if (outcomes[index]?.status === "rejected") await t.rejects("another", start, TAKEN);
  }),
  nameCase("repeated-while-it-runs", ["28.1", "4.2"], async (t) => {
    const fields = { ...t.sh(SLEEP), name: newName(t), id: t.id() };
    const first = await start(t, fields);
    t.like("the repeat", (await start(t, fields)).record, { pid: first.record.pid, name: fields.name });
    await t.rejects("another start after that", runAs(t, fields.name), TAKEN);
  }),
  nameCase("held-while-active", ["28.1"], async (t) => {
    const name = newName(t);
    const followed = await start(t, { ...t.sh(`${GATE} &`), name, afterExit: AfterExit.FOLLOW });
    await followed.until("the exit", () => followed.exit);
    await t.rejects("while a child holds the output open", runAs(t, name), TAKEN);
    await openGate(t);
    await followed.finish();
    const stubborn = await start(t, { ...t.sh(`trap "" TERM; echo ready; ${IDLE}`), name });
    await stubborn.untilText("ready");
    await t.process.cancel({ id: stubborn.id, killGraceMs: longGrace(t), noWait: true });
    await t.rejects("during a stop", runAs(t, name), TAKEN);
    await t.process.cancel({ id: stubborn.id, killGraceMs: 0 });
    await runAs(t, name);
  }),
  nameCase("free-after-any-ending", ["28.1", "28.2"], async (t) => {
    const name = newName(t);
    await t.rejects("a missing program", execute(t, { command: `${t.dir}/none`, name }), "START_FAILED");
    await t.rejects("a wrong request", execute(t, { command: "true", cwd: "relative", name }), "INVALID_ARGUMENT");
    await execute(t, { ...t.sh(SLEEP), name, timeoutMs: 1 });
    await finalRecord(t, (await spawnOwned(t, { ...t.sh("echo unread"), name })).id);
    await execute(t, { ...t.sh(`${SLEEP} > /dev/null 2>&1 &`), name });
    const { record } = await runAs(t, name);
    t.equal("the newest of those", await idOf(t, name), record.id);
  }),
  nameCase(
    "an-earlier-holder-frees-nothing",
    ["28.1", "28.2"],
    async (t) => {
      const name = newName(t);
      const earlier = (await runAs(t, name)).record.id;
      const { id } = await spawnOwned(t, { ...t.sh(SLEEP), name });
      await t.process.cancel({ id: earlier });
      await t.process.release({ id: earlier });
      await t.rejects("another start", runAs(t, name), TAKEN);
      t.equal("the name", await idOf(t, name), id);
    },
    ["records"],
  ),
  nameCase("look-alikes", ["28.1", "28.2"], async (t) => {
    const [name, hex] = [newName(t), randomBytes(12).toString("hex")];
    await spawnOwned(t, { ...t.sh(SLEEP), name });
    await t.rejects("a look-up of its beginning", idOf(t, name.slice(0, -1)), "NOT_FOUND");
    for (const allowed of [name.toUpperCase(), name.slice(0, -1), name.padEnd(128, "_"), hex.slice(1), `${hex}g`]) {
      const { record } = await runAs(t, allowed);
      t.equal(`the name ${allowed}`, await idOf(t, allowed), record.id);
    }
    for (const wrong of [randomUUID(), `${name}\n`, `${name}/x`, `${name}é`])
      await t.rejects(`the name ${wrong}`, runAs(t, wrong), { code: "INVALID_ARGUMENT", field: "name" });
  }),
  nameCase("both-active", ["28.2"], async (t) => {
    for (const idFirst of [true, false]) {
      const name = t.id(newName(t));
      const [byId, byName] = [{ id: name }, { name }];
      for (const fields of idFirst ? [byId, byName] : [byName, byId]) await start(t, { ...t.sh(SLEEP), ...fields });
      t.equal(`the text, which was ${idFirst ? "an id" : "a name"} first`, await idOf(t, name), name);
      await t.process.cancel({ id: name });
      const { record } = await t.process.get({ id: name, orName: true });
      t.like("the text, once the one with that id has ended", record, { name, status: Status.RUNNING });
    }
  }),
  nameCase("no-other-call-takes-one", ["28.2"], async (t) => {
    const name = t.id(newName(t));
    const { id, ownerKey } = await spawnOwned(t, { ...t.sh(SLEEP), name, openStdin: true });
    for (const [method, call] of namingCalls(t, { id: name, ownerKey })) await t.rejects(method, call(), "NOT_FOUND");
    t.like("a Cancel, which bars that id", await t.process.cancel({ id: name }), { record: { id: name } });
    t.like("the holder of the name", await recordOf(t, id), { status: Status.RUNNING });
  }),
];
