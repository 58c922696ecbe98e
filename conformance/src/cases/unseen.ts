// Checks calls that refer to something the backend has never seen: an id from another instance, or a cursor or offset
// beyond the data. That happens after a restart or a restore, and the backend must answer INTERRUPTED instead of
// guessing.
import { AckMode, Status } from "@guestwire/protocol";
import type { Case } from "../case.ts";
import { namingCalls } from "./support/naming-calls.ts";
import { COUNT, runs } from "./support/programs.ts";
import { follow, OWNER, start } from "./support/reader.ts";
import { code, recordOf, spawnOwned } from "./support/records.ts";
import { execute, waysToStart } from "./support/ways.ts";

/** Cursors beyond any log. Each becomes 0 or negative if a backend truncates it to 32 bits or reads it as signed. */
const FAR = [2n ** 32n, 2n ** 63n, 2n ** 64n - 1n];

export const unseen: Case[] = [
  {
    name: "once/another-instance",
    rules: ["4.6"],
    needs: ["protocol"],
    async run(t) {
      const present = t.info.instanceId;
      const ways = waysToStart(t);
      for (const { name, run } of ways) {
        const request = { ...t.sh(`${COUNT}; exit 3`), id: t.id() };
        for (const instanceId of ["another", `${present}0`, ...(present.length > 1 ? [present.slice(0, -1)] : [])]) {
          await t.rejects(`${name} of an unknown id`, run({ ...request, instanceId }), "INTERRUPTED");
        }
        const { record } = await run({ ...request, instanceId: present });
        const stale = { ...request, instanceId: "another" };
        const same = { pid: record.pid, exit: code(3), instanceId: present };
        t.like(`${name} of a known id`, (await run(stale)).record, same);
        await t.rejects(`${name} of another command under it`, run({ ...stale, command: "sh" }), "ALREADY_EXISTS");
      }
      t.equal("the count of runs", await runs(t), ways.length);
    },
  },
  {
    name: "once/other-calls-under-another-instance",
    rules: ["4.6"],
    needs: ["exec"],
    async run(t) {
      const instanceId = "another";
      const id = t.id();
      for (const [method, call] of namingCalls(t, { id, instanceId })) {
        await t.rejects(`${method} of an unknown id`, call(), "INTERRUPTED");
      }
      for (const [method, call] of namingCalls(t, { id, instanceId: t.info.instanceId })) {
        await t.rejects(`${method} of it under the present instance`, call(), "NOT_FOUND");
      }
      await t.rejects("Cancel of it", t.process.cancel({ id, instanceId }), "INTERRUPTED");
      for (const { name, run } of waysToStart(t)) {
        await t.rejects(`${name} after that Cancel`, run({ ...t.sh(COUNT), id }), "ABORTED");
      }
      t.equal("the count of runs", await runs(t), 0);

      const known = { ...(await spawnOwned(t, { command: "cat", openStdin: true })), instanceId };
      for (const [, call] of namingCalls(t, known)) await call();
      t.like("Cancel of a known id", (await t.process.cancel(known)).record, { status: Status.CANCELLED });
    },
  },
  {
    name: "once/beyond-what-was-seen",
    rules: ["4.8"],
    needs: ["exec"],
    async run(t) {
      const { process } = t;
      const reader = await start(t, { command: "cat", openStdin: true }, { ackMode: AckMode.MANUAL });
      const { id, owner } = reader;
      const attempts = async (seen: bigint): Promise<void> => {
        for (const cursor of [seen + 1n, ...FAR]) {
          const calls: Record<string, () => Promise<unknown>> = {
            Stream: () => follow(t, id, { cursor }),
            "the owner's Stream": () => follow(t, id, { cursor, ownerKey: OWNER }),
            "a takeover": () => follow(t, id, { cursor, ownerKey: "next", takeover: true }),
            Ack: () => process.ack({ ...owner, cursor }),
            "an end of input": () => process.writeInput({ ...owner, offset: cursor, eof: true }),
            WriteInput: () => process.writeInput({ ...owner, offset: cursor, data: Buffer.from("lost") }),
            ...(t.has("records") && { ReadOutput: () => process.readOutput({ id, cursor }) }),
            ...(t.has("detach") && { "a detaching Ack": () => process.ack({ ...owner, cursor, detach: true }) }),
          };
          for (const [what, call] of Object.entries(calls)) {
            const answer = t.within(`an answer to ${what} at ${cursor}`, call());
            await t.rejects(`${what} at ${cursor}, after ${seen} bytes`, answer, "INTERRUPTED");
          }
        }
        const input = { offset: seen, ended: false };
        t.like("the record", await recordOf(t, id), { status: Status.RUNNING, ownerEpoch: 1, acknowledged: 0n, input });
      };
      await attempts(0n);
      await process.writeInput({ ...owner, offset: 0n, data: Buffer.from("abc") });
      await reader.untilText("abc");
      await attempts(3n);

      await process.writeInput({ ...owner, offset: 3n, eof: true });
      t.like("the final record of the owner's first stream", await reader.finish(), { exit: code(0), outputBytes: 3n });
      await t.rejects("Stream at 4, after the end", follow(t, id, { cursor: 4n }), "INTERRUPTED");
      await t.rejects("Ack at 4, after the end", process.ack({ ...owner, cursor: 4n }), "INTERRUPTED");
      await (await follow(t, id, { cursor: 3n })).finish();
      await process.ack({ ...owner, cursor: 3n });
    },
  },
  {
    name: "once/resumed-start-that-was-never-seen",
    rules: ["4.8", "4.4"],
    needs: ["exec"],
    async run(t) {
      // A cursor above 0 means that the caller has output from this start, so the start ran and the backend has
      // forgotten it.
      const request = { ...t.sh(`${COUNT}; echo out`), id: t.id() };
      await t.rejects("a Stream that starts from cursor 1", start(t, request, { cursor: 1n }), "INTERRUPTED");
      t.like("another command under that id", await execute(t, { ...t.sh("echo new"), id: request.id }), {
        stdout: "new\n",
      });
      t.equal("the count of runs", await runs(t), 0);
    },
  },
];
