// Checks ordinary use of frames: the offer, errors, credit, deadlines, and requests split at any byte. frame-bounds.ts
// has the edge values, and frame-faults.ts has invalid frames and aborted calls.
import { randomBytes } from "node:crypto";
import { Code } from "@connectrpc/connect";
import { ErrorCode, type Event, Status, SystemService } from "@guestwire/protocol";
import type { Case } from "../case.ts";
import { cut, DATA, END, frame, OFFER, PREFIX_BYTES } from "../frames/bytes.ts";
import { MANDATORY } from "./support/connections.ts";
import {
  ATTACH,
  answerOf,
  begin,
  connectInFrames,
  dialRaw,
  EXEC,
  endOf,
  execBytes,
  expectServing,
  GET,
  NEEDS,
  opening,
  requestBytes,
  STREAM,
  send,
} from "./support/frames.ts";
import { ALL_BYTES, COUNT, KiB, MiB, runs, SLEEP, seq } from "./support/programs.ts";
import { starting } from "./support/reader.ts";
import { code } from "./support/records.ts";

const INFO = SystemService.method.info;

export const frames: Case[] = [
  {
    name: "frames/offer",
    rules: ["21.1"],
    needs: NEEDS,
    async run(t) {
      const caller = await dialRaw(t);
      // The offer begins like ordinary HTTP/2, so the backend must not decide before it has the last byte.
      await caller.trickle(OFFER.subarray(0, -1), () => t.sleep(2));
      await t.within("the Greeting", caller.offer(OFFER.subarray(-1)));
      t.between("max_calls", caller.greeting.maxCalls, 1, Infinity);
      const { instanceId } = t.info;
      const call = await begin(t, caller, opening(t, INFO), requestBytes(INFO, {}));
      t.like("Info in frames", await answerOf(t, call, INFO), [{ instanceId }]);
      t.like("Info over HTTP/2", await t.connect({ wire: MANDATORY }).system.info({}), { instanceId });
    },
  },
  {
    name: "frames/errors",
    rules: ["1.6", "1.5"],
    needs: NEEDS,
    async run(t) {
      const caller = await connectInFrames(t);
      // An END needs no credit.
      const missing = await begin(t, caller, opening(t, GET, { credit: 0 }), requestBytes(GET, { id: t.id() }));
      const end = await endOf(t, missing);
      t.like("Get of an unknown id", end, { status: Code.NotFound, detail: { code: ErrorCode.NOT_FOUND } });
      t.ok("the error has a message", end.message);
      for (const path of ["/guestwire.v1.ProcessService/NoSuchMethod", "/no.such.Service/Get", ""]) {
        const call = await begin(t, caller, opening(t, GET, { path }), requestBytes(GET, {}));
        t.like(`the path "${path}"`, await endOf(t, call), { status: Code.Unimplemented });
      }
      await expectServing(t, caller);
    },
  },
  {
    name: "frames/token-for-each-call",
    rules: ["16.1"],
    needs: NEEDS,
    async run(t) {
      const token = t.token ?? t.unsupported("the backend was reached without a token");
      const caller = await connectInFrames(t);
      await expectServing(t, caller);
      for (const authorization of ["", `Bearer ${token}x`]) {
        const call = await begin(t, caller, opening(t, EXEC, { authorization }), execBytes(t, COUNT));
        const wanted = { status: Code.Unauthenticated, detail: { code: ErrorCode.UNAUTHENTICATED } };
        t.like("a call without the token, after one with it", await endOf(t, call), wanted);
      }
      t.equal("the count of runs", await runs(t), 0);
    },
  },
  {
    name: "frames/cut-anywhere",
    rules: ["21.2"],
    needs: NEEDS,
    async run(t) {
      const caller = await connectInFrames(t);
      const stdins = [ALL_BYTES, randomBytes(100), randomBytes(1)].slice(0, caller.greeting.maxCalls);
      const calls = stdins.map((stdin) => ({
        stdin,
        call: caller.open(opening(t, EXEC)),
        pieces: cut(requestBytes(EXEC, { ...t.sh("cat"), id: t.id(), stdin }), 1),
      }));
      // Interleave the calls byte by byte, with empty frames in between that have every flag set.
      while (calls.some(({ pieces }) => pieces.length > 0)) {
        for (const { call, pieces } of calls) {
          await send(t, call, pieces.shift() ?? Buffer.alloc(0));
          caller.send(frame(DATA, call.number, Buffer.alloc(0), 0xff));
        }
      }
      await caller.trickle(Buffer.concat(calls.map(({ call }) => frame(END, call.number))), () => t.sleep(5));
      for (const { call, stdin } of calls) t.like("Exec", await answerOf(t, call, EXEC), [{ stdout: stdin }]);
    },
  },
  {
    name: "frames/messages-in-one-frame",
    rules: ["21.2"],
    needs: [...NEEDS, "attach"],
    async run(t) {
      const caller = await connectInFrames(t);
      // In frames of 7 bytes, messages begin and end inside frames too.
      for (const frameBytes of [undefined, 7]) {
        const messages = [
          requestBytes(ATTACH, { kind: { case: "open", value: starting(t, { ...t.sh("cat"), openStdin: true }) } }),
          requestBytes(ATTACH, { kind: { case: "input", value: { offset: 0n, data: Buffer.from("one ") } } }),
          requestBytes(ATTACH, { kind: { case: "input", value: { offset: 4n, data: Buffer.from("two"), eof: true } } }),
        ];
        const call = caller.open(opening(t, ATTACH));
        await send(t, call, Buffer.concat(messages), frameBytes);
        t.bytes("the output", outputIn(await answerOf(t, call, ATTACH)), "one two");
      }
    },
  },
  {
    name: "frames/credit-a-byte-at-a-time",
    rules: ["21.3"],
    needs: NEEDS,
    async run(t) {
      const caller = await connectInFrames(t);
      const call = await begin(t, caller, opening(t, EXEC, { credit: 0 }), execBytes(t, `${COUNT}; seq 1 100`));
      await t.until("the program's run", () => runs(t));
      await expectServing(t, caller);
      for (let allowed = 1; allowed <= 2 * PREFIX_BYTES; allowed++) {
        call.grant(1);
        await t.within(
          `byte ${allowed} of the answer`,
          caller.until(() => call.receivedBytes === allowed),
        );
      }
      t.like("Exec", await answerOf(t, call, EXEC), [{ stdout: seq(100) }]);
    },
  },
  {
    name: "frames/no-credit-holds-up-nothing-else",
    rules: ["21.3", "21.8"],
    needs: NEEDS,
    async run(t) {
      const caller = await connectInFrames(t);
      const credit = 10 * KiB;
      const request = requestBytes(STREAM, starting(t, t.sh("seq 1 200000")));
      const stalled = await begin(t, caller, opening(t, STREAM, { credit }), request);
      await t.within(
        "as much as the credit allows",
        caller.until(() => stalled.receivedBytes === credit),
      );
      const unfinished = caller.open(opening(t, EXEC));
      await send(t, unfinished, execBytes(t, ":").subarray(0, -1));
      for (const round of [1, 2, 3]) await t.within(`PONG ${round}`, caller.ping());
      await expectServing(t, caller);
      stalled.grant(MiB);
      t.bytes("the stalled call's output", outputIn(await answerOf(t, stalled, STREAM)), seq(200_000));
    },
  },
  {
    name: "frames/large-request",
    rules: ["21.4"],
    needs: NEEDS,
    async run(t) {
      const caller = await connectInFrames(t);
      const stdin = randomBytes(Math.min(t.limits.maxExecStdinBytes, 4 * MiB));
      const call = await begin(
        t,
        caller,
        opening(t, EXEC),
        requestBytes(EXEC, { ...t.sh("wc -c"), id: t.id(), stdin }),
      );
      const [answer] = await answerOf(t, call, EXEC);
      t.equal("the bytes that the program got", Number(Buffer.from(answer?.stdout ?? [])), stdin.length);
    },
  },
  {
    name: "frames/deadline",
    rules: ["21.10", "1.11"],
    needs: NEEDS,
    async run(t) {
      const caller = await connectInFrames(t);
      const timeoutMs = 300;
      const began = performance.now();
      const running = await begin(t, caller, opening(t, EXEC, { timeoutMs: BigInt(timeoutMs) }), execBytes(t, SLEEP));
      t.like("a call whose program runs on", await endOf(t, running), { status: Code.DeadlineExceeded });
      // The two clocks may differ a little.
      t.between("the time until then", performance.now() - began, timeoutMs * 0.9, Infinity);
      const unsent = caller.open(opening(t, EXEC, { timeoutMs: 50n }));
      t.like("a call whose request never comes", await endOf(t, unsent), { status: Code.DeadlineExceeded });
      for (const long of [2n ** 31n, 2n ** 64n - 1n]) {
        const call = await begin(t, caller, opening(t, EXEC, { timeoutMs: long }), execBytes(t, "sleep 0.1"));
        const record = { status: Status.EXITED, exit: code(0) };
        t.like(`a call with ${long} ms`, await answerOf(t, call, EXEC), [{ record }]);
      }
    },
  },
];

function outputIn(events: Event[]): Buffer {
  return Buffer.concat(events.flatMap(({ kind }) => (kind.case === "output" ? [kind.value.data] : [])));
}
