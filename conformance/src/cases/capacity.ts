// Checks the limits of the whole backend: `max_running`, `max_finished` and `max_message_bytes`. Each case fills one
// limit, so each runs alone.
import { create, toBinary } from "@bufbuild/protobuf";
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { AckMode, ExecRequestSchema, Status } from "@guestwire/protocol";
import { BackendError } from "../backend/backend.ts";
import { fromRpcError } from "../backend/errors.ts";
import type { Case, Context } from "../case.ts";
import { sharesItsBackend } from "./support/connections.ts";
import { needSmallRecordLimit, overflowRecords } from "./support/crowding.ts";
import { lookUntil } from "./support/looking.ts";
import { namingCalls } from "./support/naming-calls.ts";
import { COUNT, fourAtATime, MiB, range, runs, SLEEP } from "./support/programs.ts";
import { follow, OWNER, start } from "./support/reader.ts";
import { code, finalRecord, recordOf, spawnOwned } from "./support/records.ts";
import { execute, waysToStart } from "./support/ways.ts";

const TOO_LARGE = { rpcStatus: "resource_exhausted" };

export const capacity: Case[] = [
  {
    name: "limits/max-running",
    rules: ["14.2", "4.4"],
    needs: ["exec"],
    exclusive: true,
    timeoutMs: 120_000,
    async run(t) {
      const full = needFewRunning(t, 256);
      // These four executions are over or never began, so none may count against `max_running`.
      await t.rejects("a missing program", spawnOwned(t, { command: `${t.dir}/missing` }));
      await t.process.cancel({ id: t.id() });
      await execute(t, t.sh(`${SLEEP} >/dev/null 2>&1 &`));
      await finalRecord(t, (await spawnOwned(t, t.sh("echo unread"))).id);
      // These two do count: one has exited but a child holds its output, and the other will ignore SIGTERM.
      const followed = await start(t, t.sh(`${SLEEP} &`));
      await followed.until("the exit", () => followed.exit);
      const stubborn = await start(t, t.sh(`trap '' TERM; echo deaf; exec ${SLEEP}`));
      await stubborn.untilText("deaf\n");

      const ids = [followed.id, stubborn.id];
      t.defer(() => fourAtATime(ids, (id) => t.process.cancel({ id, killGraceMs: 0 })));
      const sleeper = t.sh(`exec ${SLEEP}`);
      await fourAtATime(range(3, t.limits.maxRunning), async () => ids.push((await spawnOwned(t, sleeper)).id));
      const request = { ...t.sh(COUNT), id: t.id() };
      for (const { name, run } of waysToStart(t)) await t.rejects(`one more by ${name}`, run(request), full);
      await t.process.spawn({ ...sleeper, id: ids[2], ownerKey: OWNER });

      await t.process.cancel({
        id: stubborn.id,
        noWait: true,
        killGraceMs: Math.min(t.limits.maxKillGraceMs, 600_000),
      });
      await t.rejects("one more, while another is being stopped", execute(t, request), full);
      await t.process.cancel({ id: stubborn.id, killGraceMs: 0 });
      await execute(t, request);
      t.equal("the count of runs", await runs(t), 1);
    },
  },
  {
    name: "limits/max-running-at-once",
    rules: ["14.2", "4.2", "4.4", "2.5"],
    needs: ["protocol"],
    exclusive: true,
    timeoutMs: 120_000,
    async run(t) {
      const extra = 4;
      const perConnection = Math.floor((t.limits.maxStreams || 100) / 2);
      const full = needFewRunning(t, sharesItsBackend(t) ? 256 : perConnection - extra);
      const done = { ...t.sh(COUNT), id: t.id() };
      await execute(t, done);
      await t.rejects("a missing program", execute(t, { command: `${t.dir}/missing` }));
      await execute(t, { ...t.sh(`echo too much; ${SLEEP}`), maxOutputBytes: 1n });

      // The backend may lack Cancel, and has no room for a `kill` command. So the sleepers are ended by abandoning
      // them.
      const callers = new AbortController();
      t.defer(() => callers.abort());
      const answers: unknown[] = [];
      let { process } = t;
      for (const n of range(1, t.limits.maxRunning + extra)) {
        const sleeper = { ...t.sh(`exec ${SLEEP}`), id: t.id(), abandonAfterMs: 0, killGraceMs: 0 };
        const call = process.exec(sleeper, { signal: callers.signal });
        void call.catch(fromRpcError).then((answer) => answers.push(answer));
        if (n % perConnection === 0 && sharesItsBackend(t)) process = t.connect().process;
      }
      const what = `the refusal of ${extra} among ${t.limits.maxRunning + extra} Execs at once`;
      await lookUntil(
        t,
        what,
        async () => answers.length,
        (count) => count >= extra,
      );
      const request = { ...t.sh(COUNT), id: t.id() };
      await t.rejects("one more", execute(t, request), full);
      t.like("a repeat, which needs no room", await execute(t, done), { record: { exit: code(0) } });
      if (t.info.protocolRevision >= 3) {
        await t.rejects("another command under a used id", execute(t, { ...done, command: "sh" }), "ALREADY_EXISTS");
        await t.rejects("a malformed start", execute(t, { ...request, timeoutMs: 0 }), "INVALID_ARGUMENT");
        await t.rejects("a start under another instance", execute(t, { ...request, instanceId: "x" }), "INTERRUPTED");
        await t.rejects("a missing program", execute(t, { command: `${t.dir}/missing` }), full);
      }
      const codes = answers.map((answer) => (answer instanceof BackendError ? answer.code : answer));
      t.equal(what, codes, Array(extra).fill(full.code));

      callers.abort();
      const attempt = () => execute(t, request).then(() => undefined, fromRpcError);
      await lookUntil(t, "room for the start that was refused", attempt, (error) => error === undefined);
      t.equal("the count of runs", await runs(t), 2);
    },
  },
  {
    name: "limits/max-finished",
    rules: ["14.3", "4.7"],
    needs: ["exec"],
    exclusive: true,
    timeoutMs: 120_000,
    async run(t) {
      needSmallRecordLimit(t);
      const active = await spawnOwned(t, { ...t.sh(`exec ${SLEEP}`), neverAbandon: true });
      const unread = await spawnOwned(t, { ...t.sh("echo unread >&2"), neverAbandon: true });
      await finalRecord(t, unread.id);
      const partly = await start(t, { ...t.sh("echo partly"), neverAbandon: true }, { ackMode: AckMode.MANUAL });
      await partly.finish();
      await t.process.ack({ ...partly.owner, cursor: 6n });
      const parent = await execute(t, t.sh(`${SLEEP} >/dev/null 2>&1 &`));
      const streamed = { ...t.sh(`${COUNT}; echo out`), id: t.id() };
      await (await start(t, streamed)).finish();
      const [oldest, barred] = [{ ...t.sh(COUNT), id: t.id() }, t.id()];
      await t.process.cancel({ id: barred });
      await execute(t, oldest);

      const crowd = await overflowRecords(t);
      await t.rejects("the oldest delivered Exec, repeated", t.process.exec(oldest), "EXPIRED");
      await t.rejects("the oldest delivered Stream, repeated", start(t, streamed), "EXPIRED");
      for (const [method, call] of namingCalls(t, { id: oldest.id }))
        await t.rejects(`${method} of it`, call(), "EXPIRED");
      await t.rejects("Get under another instance", t.process.get({ id: oldest.id, instanceId: "x" }), "EXPIRED");
      await t.rejects("Cancel of it", t.process.cancel({ id: oldest.id }), "EXPIRED");
      const late = await t.rejects("a start that was cancelled long ago", execute(t, { ...t.sh(COUNT), id: barred }));
      t.match("its code", String(late.code), /^(ABORTED|EXPIRED)$/);
      // How many of these records remain depends on what else the backend must keep, but only the oldest may be gone.
      const kept: boolean[] = [];
      for (const id of crowd.filter((_, index) => index % Math.ceil(crowd.length / 6) === 0)) {
        kept.push(await t.process.get({ id }).then(Boolean, () => false));
      }
      t.equal("which of some records are kept, from old to new", kept, [...kept].sort());
      t.equal("the count of runs", await runs(t), 2);

      t.like("the active record", await recordOf(t, active.id), { status: Status.RUNNING });
      t.like("the record with a survivor", await recordOf(t, parent.record.id), { hasSurvivors: true });
      const [first, second] = [
        await follow(t, unread.id, { ownerKey: OWNER }),
        await follow(t, partly.id, { ownerKey: OWNER, cursor: 6n }),
      ];
      for (const reader of [first, second]) await reader.finish();
      t.bytes("the output that nobody had read", first.stderr, "unread\n");
      t.bytes("the byte that was not acknowledged", second.stdout, "\n");
    },
  },
  {
    name: "limits/max-finished-all-unread",
    rules: ["14.3", "4.4"],
    needs: ["exec"],
    exclusive: true,
    timeoutMs: 120_000,
    async run(t) {
      const { maxFinished } = needSmallRecordLimit(t);
      const ids: string[] = [];
      const read = async (id: string): Promise<void> => {
        const reader = await follow(t, id, { ownerKey: OWNER });
        await reader.finish();
        t.bytes("output that was kept for its owner", reader.stdout, "unread\n");
      };
      t.defer(() => fourAtATime(ids.splice(0), read));
      const fill = async (): Promise<void> => {
        while (ids.length <= maxFinished) {
          ids.push((await spawnOwned(t, { command: "echo", args: ["unread"], neverAbandon: true })).id);
          await finalRecord(t, ids.at(-1) as string);
        }
      };
      const full = { code: "QUOTA_EXCEEDED", limit: "max_finished", limitValue: maxFinished } as const;
      await t.rejects(`one of ${maxFinished + 1} starts whose output nobody reads`, fill(), full);
      await fourAtATime(ids.splice(0), read);
      const attempt = () => execute(t, { command: "true" }).then(() => undefined, fromRpcError);
      await lookUntil(t, "room for a start, once the output is read", attempt, (error) => error === undefined);
    },
  },
  {
    name: "limits/max-message-bytes",
    rules: ["14.4"],
    needs: ["protocol"],
    exclusive: true,
    timeoutMs: 90_000,
    async run(t) {
      const { maxMessageBytes } = t.limits;
      // A backend may close the connection of a message that it has not read to its end.
      const client = () => t.connect({ wire: { encoding: "binary" } }).process;
      const stdin = Buffer.alloc(maxMessageBytes);
      await t.rejects("an Exec past the limit", client().exec({ ...t.sh(COUNT), stdin }), TOO_LARGE);
      t.equal("the count of runs", await runs(t), 0);
      // A small guest may have no memory for a larger message, though it is within the limit.
      if (maxMessageBytes > 16 * MiB) return;

      await t.rejects("an Exec one byte past the limit", client().exec(execOfSize(t, maxMessageBytes + 1)), TOO_LARGE);
      t.like("an Exec at the limit", await client().exec(execOfSize(t, maxMessageBytes)), {
        record: { exit: code(0) },
      });
      if (t.has("exec")) {
        const streamed = start(t, t.sh(COUNT, "x".repeat(maxMessageBytes)), {}, client());
        await t.rejects("a Stream past the limit", streamed, TOO_LARGE);
        await t.rejects("a WriteInput past the limit", client().writeInput({ id: t.id(), data: stdin }), TOO_LARGE);
      }
      t.equal("the count of runs", await runs(t), 1);
    },
  },
];

/** Returns the error that a start past `max_running` must get. */
function needFewRunning(t: Context, most: number) {
  const { maxRunning } = t.limits;
  if (maxRunning > most) t.unsupported(`max_running is ${maxRunning}, and the case fills ${most} at most`);
  const refusal = { code: "QUOTA_EXCEEDED", rpcStatus: "resource_exhausted", started: "no" } as const;
  return { ...refusal, limit: "max_running", limitValue: maxRunning };
}

/** Builds a valid request of exactly `size` bytes. The padding is an unknown field, to which no other limit applies. */
function execOfSize(t: Context, size: number) {
  const request = create(ExecRequestSchema, { ...t.sh(COUNT), id: t.id() });
  const pad = (bytes: number): number => {
    const data = new BinaryWriter().bytes(new Uint8Array(bytes)).finish();
    request.$unknown = [{ no: 999, wireType: WireType.LengthDelimited, data }];
    return toBinary(ExecRequestSchema, request).length;
  };
  // The length of the padding takes a few bytes of its own.
  const guess = size - pad(0);
  pad(guess - (pad(guess) - size));
  return request;
}
