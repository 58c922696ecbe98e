// Checks the basics of execution names: their syntax, their reuse after an execution has ended, and looking one up with
// Get. name-holders.ts has the edge cases.
import { Status } from "@guestwire/protocol";
import type { Case } from "../case.ts";
import { crash, repeated } from "./support/crash.ts";
import { idOf, newName } from "./support/execution-names.ts";
import { SLEEP } from "./support/programs.ts";
import { spawnOwned } from "./support/records.ts";

export const names: Case[] = [
  {
    name: "names/free-again",
    rules: ["28.1"],
    needs: ["names"],
    async run(t) {
      const name = newName(t);
      const { id } = await spawnOwned(t, { ...t.sh(SLEEP), name });
      t.like("its record", await t.process.get({ id }), { record: { name } });
      const second = { ...t.sh("echo ran >> ledger"), name, id: t.id() };
      const refusal = { code: "ALREADY_EXISTS", field: "name", started: "no" } as const;
      await t.rejects("a start under a name that is in use", t.process.exec(second), refusal);
      await t.process.cancel({ id });
      t.like("the same start afterwards", await t.process.exec(second), { record: { name, status: Status.EXITED } });
      t.equal("the ledger", await t.run("cat ledger"), "ran\n");
    },
  },
  {
    name: "names/repeated-start",
    rules: ["28.1"],
    needs: ["names"],
    async run(t) {
      const first = { ...t.sh("echo ran >> ledger"), name: newName(t), id: t.id() };
      await t.process.exec(first);
      await spawnOwned(t, { ...t.sh(SLEEP), name: first.name });
      t.like("a repeat, once another has the name", await t.process.exec(first), { record: { id: first.id } });
      await t.rejects("its id with another name", t.process.exec({ ...first, name: newName(t) }), {
        code: "ALREADY_EXISTS",
        field: "id",
      });
      t.equal("the ledger", await t.run("cat ledger"), "ran\n");
    },
  },
  {
    name: "names/form",
    rules: ["28.1"],
    needs: ["names"],
    async run(t) {
      for (const name of ["two words", "-x", "x".repeat(129), "0123456789abcdef01234567"]) {
        const start = t.process.exec({ command: "true", name, id: t.id() });
        await t.rejects(`the name ${name}`, start, { code: "INVALID_ARGUMENT", field: "name" });
      }
    },
  },
  {
    name: "names/look-up",
    rules: ["28.2"],
    needs: ["names"],
    async run(t) {
      const name = newName(t);
      await t.rejects("a name that nobody has had", idOf(t, name), { code: "NOT_FOUND" });
      const first = t.id();
      await t.process.exec({ command: "true", name, id: first });
      t.equal("the name of one that has ended", await idOf(t, name), first);
      const { id } = await spawnOwned(t, { ...t.sh(SLEEP), name });
      t.equal("the name of one that runs", await idOf(t, name), id);
      t.equal("an id", await idOf(t, first), first);
      await t.rejects("Get without or_name", t.process.get({ id: name }), { code: "NOT_FOUND" });
      await t.rejects("Signal by name", t.process.signal({ id: name, signal: { case: "name", value: "CONT" } }), {
        code: "NOT_FOUND",
      });

      await t.process.exec({ command: "true", id: t.id(name) });
      t.equal("a name that is also the id of a newer one that has ended", await idOf(t, name), id);
      await t.process.cancel({ id });
      t.equal("the same once both have ended", await idOf(t, name), name);
    },
  },
  {
    name: "names/outlive",
    rules: ["28.2", "20.2"],
    needs: ["names", "outlive"],
    exclusive: true,
    async run(t) {
      const name = newName(t);
      await t.process.exec({ command: "true", name, id: t.id() });
      const { id } = await spawnOwned(t, { ...t.sh(SLEEP), name });
      await crash(t);
      t.like("the name", await repeated(t, () => t.process.get({ id: name, orName: true })), { record: { id } });
      await t.rejects("another start", t.process.exec({ command: "true", name, id: t.id() }), {
        code: "ALREADY_EXISTS",
      });
      await t.process.cancel({ id });
      t.equal("the name once it has ended", await idOf(t, name), id);
    },
  },
];
