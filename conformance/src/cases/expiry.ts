// Checks the backend's expiry: when it passes, every execution is stopped and new starts are refused. The cases are
// exclusive, because an expiry affects all callers.
import { timestampFromMs, timestampMs } from "@bufbuild/protobuf/wkt";
import { Status, StopCause } from "@guestwire/protocol";
import type { Case, Context } from "../case.ts";
import { COUNT, gone, lineIn, runs, SLEEP } from "./support/programs.ts";
import { start } from "./support/reader.ts";
import { finalRecord, recordOf, signal, spawnOwned } from "./support/records.ts";

const DAY_MS = 86_400_000;
const NEVER = { case: "neverExpires", value: true } as const;
const EXPIRED = { status: Status.TIMED_OUT, cause: StopCause.EXPIRY };

export const expiry: Case[] = [
  {
    name: "defaults/expiry",
    rules: ["15.4"],
    needs: ["defaults"],
    exclusive: true,
    async run(t) {
      await t.run(`${SLEEP} >/dev/null 2>&1 & echo $! > survivor`);
      const survivor = await lineIn(t, "survivor");
      const reader = await start(t, t.sh(SLEEP));
      t.defer(() => restore(t));
      const { defaults } = await t.system.setDefaults({ expiry: { case: "expiresInMs", value: 200n } });
      t.ok("the answer has the expiry", defaults?.expiresAt, defaults);
      t.like("the final record", await reader.finish(), EXPIRED);
      const request = { ...t.sh(COUNT), id: t.id() };
      await t.rejects("a later start", t.process.exec(request), { code: "TIMED_OUT", rpcStatus: "deadline_exceeded" });
      await restore(t);
      await gone(t, "the survivor", survivor);
      await t.process.exec(request);
      t.equal("the count of runs", await runs(t), 1);
    },
  },
  {
    name: "defaults/expiry-in-the-past",
    rules: ["15.4"],
    needs: ["defaults"],
    exclusive: true,
    async run(t) {
      const done = { ...t.sh(COUNT), id: t.id() };
      await t.process.exec(done);
      const stubborn = await spawnOwned(t, { ...t.sh(`trap "" TERM; echo up > up; exec ${SLEEP}`), killGraceMs: 50 });
      await lineIn(t, "up");
      t.defer(() => restore(t));
      await t.system.setDefaults({ expiry: { case: "expiresAt", value: timestampFromMs(DAY_MS) } });
      t.like("a program that ignores SIGTERM", await finalRecord(t, stubborn.id), { ...EXPIRED, exit: signal(9) });
      t.like("one that had ended before", await recordOf(t, done.id), { status: Status.EXITED });
      await t.system.setDefaults({});
      await t.rejects("a Stream, after a SetDefaults that has no expiry", start(t, t.sh(COUNT)), "TIMED_OUT");
      await t.rejects("a Spawn", spawnOwned(t, t.sh(COUNT)), "TIMED_OUT");
      await expireIn(t, DAY_MS);
      t.equal("the count of runs, once the expiry has been moved", await runs(t), 1);
    },
  },
  {
    name: "defaults/expiry-moved",
    rules: ["15.4"],
    needs: ["defaults"],
    exclusive: true,
    async run(t) {
      t.defer(() => restore(t));
      const soonMs = t.patience(100);
      // Cancel the expiry, or move it further ahead than a 32-bit timer can count.
      for (const move of [() => t.system.setDefaults({ expiry: NEVER }), () => expireIn(t, 2 ** 32 + 1)]) {
        await expireIn(t, soonMs);
        const { defaults } = await move();
        const { id } = await spawnOwned(t, t.sh(`exec ${SLEEP}`));
        await t.sleep(soonMs * 1.5);
        const { status, createdAt } = await recordOf(t, id);
        t.equal("the status of a program, after an expiry that was moved", Status[status], "RUNNING");
        t.equal("the expiry in Info", (await t.system.info({})).defaults?.expiresAt, defaults?.expiresAt);
        if (!defaults?.expiresAt || !createdAt) continue;
        const aheadMs = timestampMs(defaults.expiresAt) - timestampMs(createdAt);
        t.between("how far ahead it is, in ms", aheadMs, 2 ** 32 - t.patience(60_000), 2 ** 32 + 1000);
      }
    },
  },
];

function expireIn(t: Context, ms: number) {
  return t.system.setDefaults({ expiry: { case: "expiresInMs", value: BigInt(ms) } });
}

function restore(t: Context) {
  const { expiresAt } = t.info.defaults ?? {};
  return t.system.setDefaults({ expiry: expiresAt ? { case: "expiresAt", value: expiresAt } : NEVER });
}
