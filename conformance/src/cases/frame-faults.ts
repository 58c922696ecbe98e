// Checks calls in frames that the caller aborts, and frames that break the rules. An incomplete request must never run,
// and one caller's mistake must not harm other calls.
import type { DescMessage } from "@bufbuild/protobuf";
import { OpenSchema, Status, StopCause } from "@guestwire/protocol";
import type { Case, Context } from "../case.ts";
import {
  CREDIT,
  cut,
  DATA,
  END,
  encode,
  frame,
  HEADER_BYTES,
  MAX_OPEN_BYTES,
  MAX_PAYLOAD_BYTES,
  OPEN,
  PREFIX_BYTES,
  prefixed,
  RESET,
  UNKNOWN_TYPE,
  uint32,
} from "../frames/bytes.ts";
import type { RawCall } from "../frames/call.ts";
import type { RawCaller } from "../frames/caller.ts";
import {
  answerOf,
  begin,
  connectInFrames,
  EXEC,
  endOf,
  execBytes,
  expectNoSuccess,
  expectServing,
  GET,
  MOST_CALLS,
  NEEDS,
  opening,
  requestBytes,
  STREAM,
  send,
} from "./support/frames.ts";
import { COUNT, GATE, lineIn, MiB, openGate, range, runs, SLEEP } from "./support/programs.ts";
import { follow, OWNER, starting } from "./support/reader.ts";
import { code, recordWhen } from "./support/records.ts";

const RESETS = 3000;

export const frameFaults: Case[] = [
  ...[EXEC, STREAM].map(
    (method): Case => ({
      name: `frames/${method.localName}-runs-only-when-whole`,
      rules: ["21.5"],
      needs: NEEDS,
      async run(t) {
        const caller = await connectInFrames(t);
        const sent = async (on: RawCaller, change = (request: Buffer) => request): Promise<RawCall> => {
          const request = method === EXEC ? execBytes(t, COUNT) : requestBytes(STREAM, starting(t, t.sh(COUNT)));
          const call = on.open(opening(t, method));
          await send(t, call, change(request));
          await t.within("a PONG", on.ping());
          return call;
        };
        (await sent(caller)).reset();
        (await sent(await connectInFrames(t))).connection.close();
        const endings = {
          "inside its message": (request: Buffer) => request.subarray(0, -1),
          "inside a second message": (request: Buffer) => Buffer.concat([request, Buffer.of(0, 0)]),
          "with no message": () => Buffer.alloc(0),
        };
        for (const [where, change] of Object.entries(endings)) {
          const call = await sent(await connectInFrames(t), change);
          call.end();
          await expectNoSuccess(t, `a request that ends ${where}`, call);
        }
        const whole = await sent(caller);
        await expectServing(t, caller);
        t.equal("the count of runs before any whole request's END", await runs(t), 0);
        whole.end();
        await answerOf<DescMessage>(t, whole, method);
        t.equal("the count of runs", await runs(t), 1);
      },
    }),
  ),
  {
    name: "frames/reset",
    rules: ["21.6"],
    needs: NEEDS,
    async run(t) {
      const caller = await connectInFrames(t);
      const bystander = await begin(t, caller, opening(t, EXEC), execBytes(t, `${GATE}; echo unharmed`));
      const [resumed, abandoned] = [t.id(), t.id()];
      const starts = [
        { ...t.sh("echo x > resumed; until [ -e go ]; do sleep 0.1; done; echo later"), id: resumed },
        { ...t.sh(`echo x > abandoned; exec ${SLEEP}`), id: abandoned, abandonAfterMs: 0 },
      ];
      for (const [index, name] of ["resumed", "abandoned"].entries()) {
        const call = await begin(t, caller, opening(t, STREAM), requestBytes(STREAM, starting(t, starts[index] ?? {})));
        await lineIn(t, name);
        call.reset();
      }
      const what = "the stop of the execution that does not wait for its owner";
      await recordWhen(t, what, abandoned, ({ cause }) => cause === StopCause.ABANDONED);
      await t.run(": > go");
      const reader = await follow(t, resumed, { ownerKey: OWNER });
      t.like("the one that does", await reader.finish(), { status: Status.EXITED, exit: code(0) });
      t.like("its output", reader, { stdout: "later\n" });
      await openGate(t);
      t.like("another call on the connection", await answerOf(t, bystander, EXEC), [{ stdout: "unharmed\n" }]);
    },
  },
  {
    name: "frames/many-resets",
    rules: ["21.6"],
    needs: NEEDS,
    async run(t) {
      const caller = await connectInFrames(t);
      const openAndReset = (): Buffer[] => {
        const [call, open] = caller.prepare(opening(t, GET));
        caller.forget(call);
        return [open, frame(RESET, call.number)];
      };
      caller.send(...range(1, RESETS).flatMap(openAndReset));
      await expectServing(t, caller);
    },
  },
  {
    name: "frames/ignored",
    rules: ["21.7"],
    needs: NEEDS,
    async run(t) {
      const caller = await connectInFrames(t);
      const ended = await begin(t, caller, opening(t, GET), requestBytes(GET, { id: t.id() }));
      await endOf(t, ended);
      const givenUp = caller.open(opening(t, EXEC));
      givenUp.reset();
      // Call numbers must increase, but may skip.
      caller.lastNumber += 2 ** 31;
      const open = caller.open(opening(t, EXEC));
      for (const { number } of [ended, givenUp]) {
        caller.send(frame(DATA, number, execBytes(t, COUNT)), frame(CREDIT, number, uint32(1)));
        caller.send(frame(END, number), frame(RESET, number));
      }
      for (const number of [0, open.number]) {
        caller.send(frame(UNKNOWN_TYPE, number), frame(UNKNOWN_TYPE, number, Buffer.alloc(MAX_PAYLOAD_BYTES, 0xff)));
      }
      await send(t, open, execBytes(t, "echo unharmed"));
      open.end();
      t.like("the call that was open", await answerOf(t, open, EXEC), [{ stdout: "unharmed\n" }]);
      t.equal("the count of runs", await runs(t), 0);
    },
  },
  {
    name: "frames/ends-the-connection",
    rules: ["21.7", "1.9"],
    needs: NEEDS,
    run: (t) =>
      besideABystander(t, async () => {
        const open = encode(OpenSchema, opening(t, EXEC));
        const headerOf = (type: number, bytes: number) => frame(type, 6, Buffer.alloc(bytes)).subarray(0, HEADER_BYTES);
        const faults = {
          "a payload that is too long": headerOf(UNKNOWN_TYPE, MAX_PAYLOAD_BYTES + 1),
          "an OPEN that is too long": headerOf(OPEN, MAX_OPEN_BYTES + 1),
          "a DATA that is too long": headerOf(DATA, MAX_PAYLOAD_BYTES + 1),
          "a CREDIT that is too long": headerOf(CREDIT, MAX_OPEN_BYTES + 1),
          "an OPEN with the number of a call that is over": Buffer.concat([frame(RESET, 5), frame(OPEN, 5, open)]),
          "an OPEN with the last number": frame(OPEN, 5, open),
          "an OPEN with a lower number": frame(OPEN, 4, open),
        };
        for (const [fault, bytes] of Object.entries(faults)) {
          const caller = await connectInFrames(t);
          caller.send(frame(OPEN, 5, open));
          await t.within("a PONG", caller.ping());
          caller.send(bytes);
          await t.within(
            `the end of the connection after ${fault}`,
            caller.until(() => caller.closed),
          );
        }
      }),
  },
  {
    name: "frames/malformed",
    rules: ["1.9"],
    needs: NEEDS,
    run: (t) =>
      besideABystander(t, async () => {
        const request = (): Buffer => execBytes(t, COUNT);
        // A field that claims 127 bytes, at the very end of the message.
        const cutShort = Buffer.of(0x0a, 127);
        const requests = {
          "a message that is cut short": prefixed(Buffer.concat([request().subarray(PREFIX_BYTES), cutShort])),
          "a message that does not begin with a zero byte": Buffer.concat([Buffer.of(0xff), request().subarray(1)]),
          "a message of 4 GiB": Buffer.concat([Buffer.of(0), uint32(2 ** 32 - 1)]),
        };
        for (const [fault, bytes] of Object.entries(requests)) {
          await expectNoSuccess(t, fault, await begin(t, await connectInFrames(t), opening(t, EXEC), bytes));
        }
        const caller = await connectInFrames(t);
        const [call] = caller.prepare({ credit: MiB });
        caller.send(frame(OPEN, call.number, Buffer.concat([encode(OpenSchema, opening(t, EXEC)), cutShort])));
        await send(t, call, request());
        call.end();
        await expectNoSuccess(t, "an Open that is cut short", call);
      }),
  },
  {
    name: "frames/beyond-credit",
    rules: ["21.4", "1.9"],
    needs: NEEDS,
    run: (t) =>
      besideABystander(t, async () => {
        const caller = await connectInFrames(t);
        const stdin = Buffer.alloc(Math.min(t.limits.maxExecStdinBytes, 4 * MiB));
        const request = requestBytes(EXEC, { ...t.sh("wc -c"), id: t.id(), stdin });
        const [call, open] = caller.prepare(opening(t, EXEC));
        const data = cut(request, MAX_PAYLOAD_BYTES).map((piece) => frame(DATA, call.number, piece));
        caller.send(open, ...data, frame(END, call.number));
        await t.within("the end of a call that ignores its credit", call.finished());
        // More credit may already have been on its way, so the call may succeed. If it does, no byte may have been
        // dropped.
        if (!call.ending || (await endOf(t, call)).status !== 0) return;
        const [answer] = await answerOf(t, call, EXEC);
        t.equal("the bytes that the program got", Number(Buffer.from(answer?.stdout ?? [])), stdin.length);
      }),
  },
  {
    name: "frames/max-calls",
    rules: ["21.9"],
    needs: NEEDS,
    async run(t) {
      const caller = await connectInFrames(t);
      const { maxCalls } = caller.greeting;
      if (maxCalls > MOST_CALLS) t.unsupported(`max_calls is ${maxCalls}, which is too many to open`);
      const open = range(1, maxCalls).map(() => caller.open(opening(t, GET)));
      const extra = await begin(t, caller, opening(t, EXEC), execBytes(t, COUNT));
      await t.within("the end of one call too many", extra.finished());
      t.like("that call", extra, { wasReset: true, ending: undefined, receivedBytes: 0 });
      t.equal("the earlier calls that have ended", open.filter(({ lost, ending }) => lost || ending).length, 0);
      open[0]?.reset();
      // The second call succeeds only if the backend's END freed the first call's slot.
      for (const _ of [1, 2]) await expectServing(t, caller);
      t.equal("the count of runs", await runs(t), 0);
    },
  },
];

/**
 * Runs `misbehave` while another connection has a call open. Checks that the call is unharmed, and that no COUNT script
 * ran.
 */
async function besideABystander(t: Context, misbehave: () => Promise<void>): Promise<void> {
  const caller = await connectInFrames(t);
  const bystander = await begin(t, caller, opening(t, EXEC), execBytes(t, `${GATE}; echo unharmed`));
  await misbehave();
  await openGate(t);
  t.like("a call on another connection", await answerOf(t, bystander, EXEC), [{ stdout: "unharmed\n" }]);
  t.equal("the count of runs", await runs(t), 0);
}
