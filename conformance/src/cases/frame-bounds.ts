// Checks valid frames at the edges of what frames.proto allows: the largest sizes, numbers and credits, and unused
// flags.
import { randomBytes } from "node:crypto";
import type { DescMethod } from "@bufbuild/protobuf";
import { Code } from "@connectrpc/connect";
import {
  FileService,
  OpenSchema,
  SessionService,
  Status,
  StopCause,
  SystemService,
  TunnelService,
  WatchService,
} from "@guestwire/protocol";
import type { Need } from "../backend/backend.ts";
import type { Case } from "../case.ts";
import { casesIn } from "../case.ts";
import { CREDIT, DATA, END, encode, frame, MAX_OPEN_BYTES, OPEN, PING, RESET, uint32 } from "../frames/bytes.ts";
import {
  answerOf,
  begin,
  connectInFrames,
  EXEC,
  endOf,
  execBytes,
  expectServing,
  GET,
  MOST_CALLS,
  NEEDS,
  opening,
  requestBytes,
  STREAM,
  send,
} from "./support/frames.ts";
import { COUNT, GATE, KiB, lineIn, MiB, openGate, range, runs, SLEEP, seq } from "./support/programs.ts";
import { start, starting } from "./support/reader.ts";
import { code, finalRecord, recordOf } from "./support/records.ts";

const MAX_UINT32 = 2 ** 32 - 1;

const frameCase = casesIn("frames", NEEDS);

export const frameBounds: Case[] = [
  frameCase("every-service", ["21.1"], async (t) => {
    const caller = await connectInFrames(t);
    const calls: [Need, DescMethod, Record<string, unknown>][] = [
      ["stats", SystemService.method.stats, {}],
      ["files", FileService.method.stat, { path: t.dir }],
      ["files.watch", WatchService.method.unwatch, { id: t.id() }],
      ["sessions", SessionService.method.listSessions, {}],
      ["tunnel", TunnelService.method.waitForPort, { socketPath: `${t.dir}/none` }],
    ];
    for (const [, method, request] of calls.filter(([need]) => t.has(need))) {
      const call = await begin(t, caller, opening(t, method), requestBytes(method, request));
      t.like(`the answer of ${method.name}`, await answerOf(t, call, method), [{}]);
    }
  }),
  frameCase("flags-are-ignored", ["21.2", "21.8"], async (t) => {
    const caller = await connectInFrames(t);
    const [call] = caller.prepare({ credit: 0 });
    const flagged = (type: number, payload?: Uint8Array): Buffer => frame(type, call.number, payload, 0xff);
    caller.send(flagged(OPEN, encode(OpenSchema, opening(t, EXEC, { credit: 0 }))), flagged(CREDIT, uint32(0)));
    await send(t, call, execBytes(t, "echo served"));
    await t.within("a PONG", caller.ping(frame(PING, 0, undefined, 0xff)));
    caller.send(flagged(DATA), flagged(END));
    call.grant(KiB);
    t.like("Exec", await answerOf(t, call, EXEC), [{ stdout: "served\n" }]);
  }),
  frameCase("the-longest-open-and-the-last-number", ["21.7", "1.5"], async (t) => {
    const caller = await connectInFrames(t);
    caller.lastNumber = MAX_UINT32 - 1;
    const [call] = caller.prepare(opening(t, EXEC));
    const open = encode(OpenSchema, opening(t, EXEC));
    // Pad the Open to its maximum with unknown field 15: a tag, a two-byte length, and that many zeros.
    const length = MAX_OPEN_BYTES - open.length - 3;
    const padding = Buffer.concat([Buffer.of(0x7a, (length & 0x7f) | 0x80, length >> 7), Buffer.alloc(length)]);
    caller.send(frame(OPEN, call.number, Buffer.concat([open, padding])));
    await send(t, call, execBytes(t, "echo served"));
    call.end();
    t.like("Exec", await answerOf(t, call, EXEC), [{ stdout: "served\n" }]);
  }),
  frameCase("the-most-credit", ["21.3"], async (t) => {
    const caller = await connectInFrames(t);
    const request = { ...t.sh("seq 1 100000"), maxOutputBytes: BigInt(MiB) };
    for (const credit of [MAX_UINT32, 0]) {
      const call = await begin(t, caller, opening(t, EXEC, { credit }), requestBytes(EXEC, { ...request, id: t.id() }));
      if (credit === 0) call.grant(MAX_UINT32);
      // Grant no further credit until the whole answer, which takes several frames, has arrived.
      await endOf(t, call);
      t.like("Exec", await answerOf(t, call, EXEC), [{ stdout: seq(100_000) }]);
    }
  }),
  frameCase("credit-adds-up-for-each-call", ["21.3"], async (t) => {
    const caller = await connectInFrames(t);
    const request = () => execBytes(t, `${COUNT}; seq 1 1000`);
    const starved = await begin(t, caller, opening(t, EXEC, { credit: 0 }), request());
    const fed = caller.open(opening(t, EXEC, { credit: 7 }));
    for (const bytes of [100, 0, 20]) fed.grant(bytes);
    await send(t, fed, request());
    fed.end();
    await t.until("both programs' runs", async () => (await runs(t)) === 2);
    const hasAll = () => fed.receivedBytes === 127;
    await t.within("all 127 bytes that were allowed before the request", caller.until(hasAll));
    for (const call of [fed, starved]) {
      call.grant(MiB);
      t.like(`call ${call.number}`, await answerOf(t, call, EXEC), [{ stdout: seq(1000) }]);
    }
  }),
  frameCase("large-requests-side-by-side", ["21.4", "21.2"], async (t) => {
    const caller = await connectInFrames(t);
    const calls = range(1, Math.min(2, caller.greeting.maxCalls)).map(() => {
      const stdin = randomBytes(Math.min(t.limits.maxExecStdinBytes, 600 * KiB));
      const fields = { ...t.sh("cat"), id: t.id(), stdin, maxOutputBytes: BigInt(MiB) };
      return { stdin, call: caller.open(opening(t, EXEC)), request: requestBytes(EXEC, fields) };
    });
    for (const { call, request } of calls) await send(t, call, request.subarray(0, -1));
    for (const { call, request, stdin } of calls.reverse()) {
      await send(t, call, request.subarray(-1));
      call.end();
      t.like(`call ${call.number}`, await answerOf(t, call, EXEC), [{ stdout: stdin }]);
    }
  }),
  frameCase("an-exec-that-loses-its-caller", ["21.6", "10.8"], async (t) => {
    for (const how of ["reset", "closed"]) {
      const caller = await connectInFrames(t);
      const id = t.id();
      const request = requestBytes(EXEC, { ...t.sh(`echo x > ${how}; exec ${SLEEP}`), id, abandonAfterMs: 0 });
      const call = await begin(t, caller, opening(t, EXEC, { credit: 0 }), request);
      await lineIn(t, how);
      t.like("after the caller's END", await recordOf(t, id), { status: Status.RUNNING });
      if (how === "reset") caller.send(frame(RESET, call.number, undefined, 0xff));
      else caller.close();
      t.like(`once the call is ${how}`, await finalRecord(t, id), { cause: StopCause.ABANDONED });
    }
  }),
  frameCase("deadline-with-no-credit", ["21.10", "6.6"], async (t) => {
    const caller = await connectInFrames(t);
    const [id, timeoutMs] = [t.id(), 100n];
    const fields = { ...t.sh(`echo out; ${GATE}`), id };
    const repeat = requestBytes(STREAM, starting(t, fields));
    await start(t, fields);
    for (const credit of [0, 3]) {
      const stalled = await begin(t, caller, opening(t, STREAM, { credit, timeoutMs }), repeat);
      t.like(`a stream with a credit of ${credit}`, await endOf(t, stalled), { status: Code.DeadlineExceeded });
    }
    await openGate(t);
    t.like("its execution", await finalRecord(t, id), { status: Status.EXITED, exit: code(0) });
  }),
  frameCase("a-request-that-is-too-late", ["21.10", "21.5"], async (t) => {
    const caller = await connectInFrames(t);
    for (const timeoutMs of [0n, 20n]) {
      const call = caller.open(opening(t, EXEC, { timeoutMs }));
      await send(t, call, execBytes(t, COUNT));
      t.like(`a call of ${timeoutMs} ms with no END`, await endOf(t, call), { status: Code.DeadlineExceeded });
      call.end();
    }
    await expectServing(t, caller);
    t.equal("the count of runs", await runs(t), 0);
  }),
  frameCase("every-ending-frees-its-place", ["21.9"], async (t) => {
    const caller = await connectInFrames(t);
    const { maxCalls } = caller.greeting;
    if (maxCalls > MOST_CALLS) t.unsupported(`max_calls is ${maxCalls}, which is too many to open`);
    const request = requestBytes(GET, { id: t.id() });
    await endOf(t, await begin(t, caller, opening(t, GET), request));
    await endOf(t, await begin(t, caller, opening(t, GET, { path: "/no.such.Service/Get" }), request));
    await endOf(t, await begin(t, caller, opening(t, GET, { authorization: "Bearer wrong" }), request));
    await endOf(t, caller.open(opening(t, GET, { timeoutMs: 1n })));
    (await begin(t, caller, opening(t, EXEC, { credit: 0 }), execBytes(t, ":"))).reset();
    for (const _ of range(2, maxCalls)) caller.open(opening(t, GET));
    await expectServing(t, caller);
    caller.open(opening(t, GET));
    await t.within("a PONG on a full connection", caller.ping());
    await expectServing(t, await connectInFrames(t));
  }),
];
