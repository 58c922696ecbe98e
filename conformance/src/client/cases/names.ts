// Checks that a client accepts a name in place of an id, and resolves the name only once, so that a retry cannot reach
// the name's next holder.
import { randomUUID } from "node:crypto";
import { InfoResponseSchema } from "@guestwire/protocol";
import { SLEEP } from "../../cases/support/programs.ts";
import { recordOf } from "../../cases/support/records.ts";
import type { ClientCase } from "../context.ts";
import { forwardEdited } from "../forging.ts";

const newName = (): string => `web-${randomUUID()}`;

export const nameCases: ClientCase[] = [
  {
    name: "client/names/in-place-of-an-id",
    rules: ["28.1", "28.2"],
    needs: ["names", "records", "detach"],
    async run(t) {
      const client = await t.client();
      const name = newName();
      const [first, second] = [t.job(`echo one; ${SLEEP}`), t.job("echo two")];
      await client.call("spawn", { handle: "first", ...first, name, detached: true });
      await t.rejects("a second holder", client.call("exec", { ...t.job(":"), name }), "ALREADY_EXISTS");
      t.like("get", await client.call("get", { id: name }), { id: first.id, name });
      t.like("attach", await client.call("attach", { handle: "seen", id: name, readOnly: true }), { id: first.id });
      await t.readUntil(client, "seen", "one");
      t.like("cancel", await client.call("cancel", { id: name }), { id: first.id, status: "cancelled" });

      t.like("the next holder", (await client.call("exec", { ...second, name })).record, { name });
      t.like("wait", await client.call("wait", { id: name }), { id: second.id, status: "exited" });
      await client.call("release", { id: name });
      await t.rejects("the released record", t.process.get({ id: second.id }), "EXPIRED");
      await t.rejects("a name that nothing has", client.call("wait", { id: newName() }), "NOT_FOUND");
    },
  },
  {
    name: "client/names/a-repeat-spares-the-next-holder",
    rules: ["28.2"],
    needs: ["names", "detach"],
    async run(t) {
      const name = newName();
      const [first, second] = [t.job(SLEEP), t.job(SLEEP)];
      await t.process.spawn({ ...first, name });
      const proxy = await t.proxy();
      let cancels = 0;
      proxy.onCall = async (call) => {
        if (call.method !== "Cancel" || ++cancels > 1) return call.forward();
        // To the client, this is a Cancel that ran and whose reply was lost.
        await t.process.cancel({ id: first.id });
        await t.process.spawn({ ...second, name });
        proxy.cut();
      };
      const client = await t.client({ target: proxy.target });
      t.like("the answer", await client.call("cancel", { id: name }), { id: first.id, status: "cancelled" });
      t.like("the next holder", await recordOf(t, second.id), { exit: undefined, finishedAt: undefined });
    },
  },
  {
    name: "client/names/refused-for-an-older-backend",
    rules: ["1.4"],
    async run(t) {
      const proxy = await t.proxy();
      const older = (capability: string): boolean => capability !== "names";
      proxy.onCall = (call) =>
        call.method !== "Info"
          ? call.forward()
          : forwardEdited(call, InfoResponseSchema, (info) =>
              Object.assign(info, { capabilities: info.capabilities.filter(older) }),
            );
      const client = await t.client({ target: proxy.target });
      const start = client.call("exec", { ...t.job(": > ran"), name: newName() });
      await t.rejects("a start with a name", start, { code: "UNSUPPORTED", capability: "names" });
      t.equal("the folder", await t.run("ls"), "");
    },
  },
];
