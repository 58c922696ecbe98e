// Checks abandonment: the backend stops an attached execution whose owner stays away for `abandon_after_ms`. Observers
// do not count as the owner, and an execution that was once detached becomes detached again instead of being stopped.
import { AckMode, Status, StopCause } from "@guestwire/protocol";
import type { Case } from "../case.ts";
import { flood, PIPE_BYTES } from "./support/flood.ts";
import { GATE, MiB, openGate, SLEEP } from "./support/programs.ts";
import { follow, OWNER, start } from "./support/reader.ts";
import { code, finalRecord, recordOf, recordWhen, spawnDetached, spawnOwned } from "./support/records.ts";

const ABANDONED = { status: Status.CANCELLED, cause: StopCause.ABANDONED };
const RUNNING = { status: Status.RUNNING };

export const abandon: Case[] = [
  {
    name: "abandon/when-the-owner-leaves",
    rules: ["10.8"],
    needs: ["protocol"],
    async run(t) {
      const reader = await start(t, { ...t.sh(SLEEP), abandonAfterMs: 100 });
      const observer = await follow(t, reader.id);
      await t.sleep(300);
      t.like("the record while the owner is there", await recordOf(t, reader.id), RUNNING);
      reader.close();
      t.like("the record that an observer gets", await t.within("the stop", observer.finish()), ABANDONED);
    },
  },
  {
    name: "abandon/when-the-owner-never-comes",
    rules: ["10.8"],
    needs: ["protocol"],
    async run(t) {
      const { id } = await spawnOwned(t, { ...t.sh(SLEEP), abandonAfterMs: 100 });
      t.like("the record", await finalRecord(t, id), ABANDONED);
    },
  },
  {
    name: "abandon/not-if-the-owner-returns",
    rules: ["10.8"],
    needs: ["protocol"],
    async run(t) {
      const abandonAfterMs = 1000 + t.patience(1000);
      const first = await start(t, { ...t.sh(SLEEP), abandonAfterMs });
      first.close();
      await t.sleep(50);
      const second = await follow(t, first.id, { ownerKey: OWNER });
      await t.sleep(abandonAfterMs + 200);
      t.like("the record", await recordOf(t, first.id), RUNNING);
      second.close();
      t.like("the record once the owner has left for good", await finalRecord(t, first.id), ABANDONED);
    },
  },
  {
    name: "abandon/at-once-with-no-id",
    rules: ["10.8"],
    needs: ["protocol"],
    async run(t) {
      const reader = await start(t, { ...t.sh(SLEEP), id: "", ownerKey: "" });
      reader.close();
      t.like("the record of a Stream", await finalRecord(t, reader.id), ABANDONED);
    },
  },
  {
    name: "abandon/when-the-connection-drops",
    rules: ["10.8"],
    needs: ["resume"],
    async run(t) {
      const connection = t.connect();
      const { id } = await start(t, { ...t.sh(SLEEP), abandonAfterMs: 0 }, {}, connection.process);
      connection.close();
      t.like("the record", await finalRecord(t, id), ABANDONED);
    },
  },
  {
    name: "abandon/never",
    rules: ["10.8"],
    needs: ["protocol"],
    async run(t) {
      const reader = await start(t, { ...t.sh(SLEEP), id: "", neverAbandon: true });
      reader.close();
      await t.sleep(500);
      t.like("the record", await recordOf(t, reader.id), RUNNING);
    },
  },
  {
    name: "abandon/detaches-what-was-detached",
    rules: ["10.9"],
    needs: ["detach"],
    async run(t) {
      const id = await spawnDetached(t, { ...t.sh(SLEEP), abandonAfterMs: 100 });
      const reader = await follow(t, id, { ownerKey: OWNER });
      reader.close();
      const record = await recordWhen(t, "the end of ownership", id, ({ attached, cause }) => !attached || cause);
      t.like("the record", record, { ...RUNNING, ownerEpoch: reader.record.ownerEpoch + 1 });
    },
  },
  {
    // The second owner acknowledges nothing, so the program blocks on a full window. When that owner leaves, the
    // execution is detached again, and a detached program must run to its end with no reader.
    name: "abandon/detached-again-is-not-blocked",
    rules: ["10.9", "10.6", "8.10"],
    needs: ["detach"],
    async run(t) {
      const program = flood(t, t.limits.windowBytes + PIPE_BYTES + MiB);
      const first = await start(t, { ...t.sh(`${GATE}; ${program.script}`), abandonAfterMs: 0, retainBytes: 0n });
      const { id } = first;
      await t.process.ack({ ...first.owner, detach: true });
      first.close();
      const second = await follow(t, id, { ownerKey: "second", ackMode: AckMode.MANUAL });
      await openGate(t);
      const written = await program.stalled();
      t.between("the bytes written once it has an owner again", written, 0, t.limits.windowBytes + PIPE_BYTES);
      second.close();
      const wanted = { status: Status.EXITED, exit: code(0), attached: false, ownerEpoch: 4 };
      t.like("the record after that owner has left", await finalRecord(t, id), wanted);
    },
  },
  {
    name: "abandon/while-a-child-holds-the-output",
    rules: ["10.8", "5.8"],
    needs: ["protocol"],
    async run(t) {
      const reader = await start(t, { ...t.sh(`${SLEEP} & exit 3`), abandonAfterMs: 0 });
      await reader.until("the exit", () => reader.exit);
      reader.close();
      t.like("the record", await finalRecord(t, reader.id), { ...ABANDONED, exit: code(3), hasSurvivors: false });
    },
  },
];
