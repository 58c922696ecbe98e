// Checks the "snapshots" capability: a backend detects that it was restored from a snapshot, takes a new instance id,
// and refuses retries that could run twice or skip output. support/histories.ts explains how a case simulates a
// restore.
import { AckMode, ErrorCode } from "@guestwire/protocol";
import type { Case, Context } from "../case.ts";
import { crash } from "./support/crash.ts";
import { filesOn } from "./support/files.ts";
import { answerOf, begin, connectInFrames, EXEC, endOf, execBytes, opening, requestBytes } from "./support/frames.ts";
import {
  connectionWithOneCall,
  type History,
  IN_FRAMES,
  INFO,
  instanceAfter,
  laterGreetings,
  withOneCallMore,
} from "./support/histories.ts";
import { COUNT, GATE, openGate, runs } from "./support/programs.ts";
import { follow, OWNER, type Reader, start } from "./support/reader.ts";
import { code, recordWhen, spawnOwned } from "./support/records.ts";

/** The FNV-1a hash of "foobar", one of that hash's published test vectors. */
const FNV1A_OF_FOOBAR = 0xbf9cf968;

export const snapshots: Case[] = [
  {
    name: "snapshots/a-true-history-changes-nothing",
    rules: ["22.1", "22.3"],
    needs: IN_FRAMES,
    async run(t) {
      const [open, closed] = [await connectionWithOneCall(t), await connectionWithOneCall(t)];
      closed.close();
      const { instanceId, connectionName } = open.greeting;
      t.equal("the Greeting's instance id", instanceId, t.info.instanceId);
      t.between("the length of a name", connectionName.length, 1, 32);
      t.ok("two connections have two names", Buffer.compare(connectionName, closed.greeting.connectionName) !== 0);
      const connections = [open, closed].map(({ greeting }) => ({ name: greeting.connectionName, arrivedCall: 1 }));
      t.equal("the instance id", await instanceAfter(t, { instanceId, connections }), instanceId);
      const foreign = { ...withOneCallMore(open), instanceId: "some-other-instance" };
      t.equal("the instance id, after another's history", await instanceAfter(t, foreign), instanceId);
    },
  },
  {
    name: "snapshots/a-slow-call-gets-a-receipt",
    rules: ["22.1"],
    needs: IN_FRAMES,
    async run(t) {
      const caller = await connectionWithOneCall(t);
      const call = await begin(t, caller, opening(t, EXEC), execBytes(t, GATE));
      await t.within(
        "any frame for the call",
        caller.until(() => call.heardOf),
      );
      await openGate(t);
      t.like("its answer", await answerOf(t, call, EXEC), [{ record: { exit: code(0) } }]);
    },
  },
  {
    name: "snapshots/a-crash-is-no-restore",
    rules: ["22.3", "20.2"],
    needs: [...IN_FRAMES, "outlive"],
    exclusive: true,
    async run(t) {
      const { instanceId, connectionName: name } = (await connectionWithOneCall(t)).greeting;
      await crash(t);
      const history = { instanceId, connections: [{ name, arrivedCall: 1 }] };
      t.equal("the instance id", await instanceAfter(t, history), instanceId);
      t.like("Info", await t.system.info({}), { firstInstanceId: t.info.firstInstanceId });
      const after = await instanceAfter(t, { instanceId, connections: [{ name, arrivedCall: 2 }] });
      t.ok("the instance id is new, after a history that tells of a call more", after !== instanceId, after);
    },
  },
  {
    name: "snapshots/forgotten-call",
    rules: ["22.2", "22.4"],
    needs: IN_FRAMES,
    exclusive: true,
    async run(t) {
      await expectRenewal(t, withOneCallMore(await connectionWithOneCall(t)));
    },
  },
  {
    name: "snapshots/forgotten-connection",
    rules: ["22.2", "22.4"],
    needs: IN_FRAMES,
    exclusive: true,
    async run(t) {
      const { instanceId, connectionName } = (await connectionWithOneCall(t)).greeting;
      const name = connectionName.map((byte, index, { length }) => (index === length - 1 ? ~byte : byte));
      await expectRenewal(t, { instanceId, connections: [{ name }] });
    },
  },
  {
    name: "snapshots/history-needs-the-token",
    rules: ["22.3", "16.1"],
    needs: IN_FRAMES,
    exclusive: true,
    async run(t) {
      if (t.token === undefined) t.unsupported("the backend was reached without a token");
      const caller = await connectionWithOneCall(t);
      const history = withOneCallMore(await connectionWithOneCall(t));
      for (const authorization of ["", `Bearer ${t.token}x`]) {
        const call = await begin(t, caller, opening(t, INFO, { authorization, history }), requestBytes(INFO, {}));
        t.like("a call without the token", await endOf(t, call), { detail: { code: ErrorCode.UNAUTHENTICATED } });
      }
      t.like("Info", await t.system.info({}), { instanceId: caller.greeting.instanceId });
    },
  },
  {
    name: "snapshots/resuming-past-what-was-sent",
    rules: ["22.5"],
    needs: ["snapshots"],
    async run(t) {
      const id = await withUnreadOutput(t);
      const owner = { ownerKey: OWNER, cursor: 5n, resumes: true };
      await t.rejects("the owner, resuming", follow(t, id, owner), "INTERRUPTED");
      await t.rejects("an observer, resuming", follow(t, id, { cursor: 5n, resumes: true }), "INTERRUPTED");
      const observer = await follow(t, id, { cursor: 2n });
      await observer.until("the output", () => observer.cursor === 10n);
      await t.rejects("the owner, after an observer has read on", follow(t, id, owner), "INTERRUPTED");
      await follow(t, id, { cursor: 5n, resumes: true });
      const first = await follow(t, id, { ownerKey: OWNER });
      await first.until("the output", () => first.cursor === 10n);
      first.close();
      const resumed = await follow(t, id, { ...owner, cursor: 10n });
      await openGate(t);
      t.like("the ending", await resumed.finish(), { exit: code(0) });
    },
  },
  {
    name: "snapshots/resuming-with-other-bytes",
    rules: ["22.5"],
    needs: ["snapshots"],
    async run(t) {
      const first = await start(
        t,
        { ...t.sh(`printf foo; ${GATE}; printf bar >&2; read x`), openStdin: true },
        { ackMode: AckMode.MANUAL },
      );
      await first.untilText("foo");
      await openGate(t);
      await first.until("the output", () => first.cursor === 6n);
      const resume = (bytes: number, fnv1a: number): Promise<Reader> =>
        follow(t, first.id, { cursor: 6n, resumes: true, receivedTail: { bytes, fnv1a } });
      await t.rejects("a tail of other bytes", resume(6, FNV1A_OF_FOOBAR + 1), "INTERRUPTED");
      await t.rejects("a tail that is longer than the log", resume(7, FNV1A_OF_FOOBAR), "INVALID_ARGUMENT");
      const resumed = await resume(6, FNV1A_OF_FOOBAR);
      await t.process.writeInput({ ...first.owner, data: Buffer.from("\n") });
      t.like("the ending", await resumed.finish(), { exit: code(0) });
    },
  },
  {
    name: "snapshots/an-owner-with-a-stored-cursor",
    rules: ["22.5"],
    needs: ["snapshots"],
    async run(t) {
      const id = await withUnreadOutput(t);
      const open = { ownerKey: OWNER, cursor: 5n };
      const returning = follow(t, id, { ...open, instanceId: "an-earlier-instance" });
      await t.rejects("the owner, from another instance", returning, "INTERRUPTED");
      const skipping = await follow(t, id, { ...open, instanceId: t.info.instanceId });
      await openGate(t);
      await skipping.finish();
      t.bytes("what the owner gets who skips ahead", skipping.stdout, "56789");
    },
  },
  {
    name: "snapshots/restored",
    rules: ["22.4", "22.6"],
    needs: ["snapshots", "restored"],
    exclusive: true,
    async run(t) {
      const { instanceId, firstInstanceId } = await t.system.info({});
      t.ok("Info has a first instance id", firstInstanceId !== "");
      await t.rejects("257 bytes of entropy", t.system.restored({ entropy: new Uint8Array(257) }), "INVALID_ARGUMENT");
      t.like("Info after that", await t.system.info({}), { instanceId });
      const renewed = await t.system.restored({ entropy: crypto.getRandomValues(new Uint8Array(256)) });
      t.like("Info", await t.system.info({}), { instanceId: renewed.instanceId, firstInstanceId });
    },
  },
  {
    name: "snapshots/upload-with-forgotten-pieces",
    rules: ["22.7"],
    needs: ["snapshots", "restored", "files"],
    exclusive: true,
    async run(t) {
      const files = filesOn(t.own);
      const [id, path, data] = [t.id(), `${t.dir}/file`, Buffer.from("piece")];
      await files.write({ id, path, data, more: true });
      await t.system.restored({});
      await t.rejects("the last piece", files.write({ id, data, offset: 10n }), "INTERRUPTED");
      t.equal("the folder", await t.run("ls -A"), "");
    },
  },
];

/**
 * Sends a repeated start with `history`, and checks that the backend takes a new instance id, refuses the start, and
 * tells every connection.
 */
async function expectRenewal(t: Context, history: History): Promise<void> {
  const [caller, bystander] = [await connectInFrames(t), await connectInFrames(t)];
  const [greetings, overheard] = [laterGreetings(caller), laterGreetings(bystander)];
  const before = caller.greeting.instanceId;
  const repeat = requestBytes(EXEC, { ...t.sh(COUNT), id: t.id(), instanceId: before });
  const end = await endOf(t, await begin(t, caller, opening(t, EXEC, { history }), repeat));
  t.like("the repeated start", end, { detail: { code: ErrorCode.INTERRUPTED } });
  t.equal("the count of Greetings before its answer", greetings.length, 1);
  t.equal("the count of runs", await runs(t), 0);
  const { instanceId, firstInstanceId } = await t.system.info({});
  t.ok("the instance id is new", instanceId !== before, instanceId);
  t.equal("the first instance id", firstInstanceId, t.info.firstInstanceId);
  await t.until("a Greeting on another connection", () => overheard.length > 0);
  t.like("the Greetings", [...greetings, ...overheard], [{ instanceId }, { instanceId }]);
  t.equal("the instance id after the same history again", await instanceAfter(t, history), instanceId);
}

/** The id of a program that has written ten bytes, which were sent to nobody, and that waits for the gate. */
async function withUnreadOutput(t: Context): Promise<string> {
  const { id } = await spawnOwned(t, t.sh(`printf 0123456789; ${GATE}`));
  await recordWhen(t, "the output", id, ({ outputBytes }) => outputBytes === 10n);
  return id;
}
