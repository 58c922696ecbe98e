// Each fault is a proxy that changes the frames on their way to a sound agent, and so plays a backend that mistreats them.
import { fromBinary } from "@bufbuild/protobuf";
import { GreetingSchema, OpenSchema } from "@guestwire/protocol";
import { startAgent, type TestAgent } from "@guestwire/testing";
import { dial, parseTarget } from "@guestwire/transport";
import { afterAll, beforeAll, test } from "vitest";
import {
  CREDIT,
  DATA,
  END,
  encode,
  frame,
  GREETING,
  HEADER_BYTES,
  OFFER,
  OPEN,
  PING,
  RESET,
  UNKNOWN_TYPE,
} from "../frames/bytes.ts";
import { runConformance } from "../index.ts";
import { listenFor } from "../relay/listen.ts";

/** Gives the frames to send in place of one, or nothing to let it pass. */
type Change = (type: number, call: number, payload: Buffer) => Buffer[] | undefined;

const editing = (wanted, schema, fields) => (type, call, payload) =>
  type === wanted ? [frame(type, call, encode(schema, { ...fromBinary(schema, payload), ...fields }))] : undefined;
const replacing = (wanted, others) => (type, call) =>
  type === wanted ? others.map((other) => frame(other, call)) : undefined;

const faults: [name: string, caughtBy: string, changes: { up?: Change; down?: Change }][] = [
  ["ignores credit", "credit-a-byte-at-a-time", { up: editing(OPEN, OpenSchema, { credit: 1 << 30 }) }],
  ["never gives credit", "large-request", { down: replacing(CREDIT, []) }],
  ["ignores deadlines", "deadline", { up: editing(OPEN, OpenSchema, { timeoutMs: undefined }) }],
  ["takes more calls than it says", "max-calls", { down: editing(GREETING, GreetingSchema, { maxCalls: 4 }) }],
  ["answers no PING", "no-credit-holds-up-nothing-else", { up: replacing(PING, []) }],
  ["ignores RESET", "reset", { up: replacing(RESET, []) }],
  ["takes RESET for END", "exec-runs-only-when-whole", { up: replacing(RESET, [END]) }],
  ["gives up at an unknown frame", "ignored", { up: replacing(UNKNOWN_TYPE, [RESET]) }],
  [
    "takes an empty DATA for END",
    "cut-anywhere",
    { up: (type, call, payload) => (type === DATA && payload.length === 0 ? [frame(END, call)] : undefined) },
  ],
];

let agent: TestAgent;
beforeAll(async () => {
  agent = await startAgent();
});
afterAll(() => agent.stop());

function changeFrames(to, change: Change = () => undefined) {
  let bytes = Buffer.alloc(0);
  return (chunk: Buffer) => {
    bytes = Buffer.concat([bytes, chunk]);
    while (bytes.length >= HEADER_BYTES && bytes.length >= HEADER_BYTES + bytes.readUIntBE(0, 3)) {
      const whole = bytes.subarray(0, HEADER_BYTES + bytes.readUIntBE(0, 3));
      bytes = bytes.subarray(whole.length);
      to.write(Buffer.concat(change(whole[3], whole.readUInt32BE(5), whole.subarray(HEADER_BYTES)) ?? [whole]));
    }
  };
}

function startFaultyProxy({ up, down }: { up?: Change; down?: Change }) {
  return listenFor(agent.target, async (client) => {
    const backend = await dial(parseTarget(agent.target));
    const close = () => [client, backend].map((side) => side.destroy());
    for (const side of [client, backend]) side.on("error", close).on("end", close);
    client.once("data", (first) => {
      backend.write(first);
      // The runner's own calls are in HTTP/2, and pass unchanged.
      if (!first.equals(OFFER)) return void client.pipe(backend).pipe(client);
      client.on("data", changeFrames(backend, up));
      backend.on("data", changeFrames(client, down)).resume();
    });
  });
}

for (const [name, caughtBy, changes] of faults) {
  test.concurrent(`a backend that ${name} fails frames/${caughtBy}`, async ({ expect, onTestFinished }) => {
    const judge = async (faulty, patience?) => {
      const proxy = await startFaultyProxy(faulty);
      onTestFinished(() => proxy.close());
      return (await runConformance({ backend: { target: proxy.target }, select: [`frames/${caughtBy}`], patience }))
        .results;
    };
    const [sound] = await judge({});
    expect(sound.verdict, `with no fault: ${sound.reason}`).toBe("passed");
    // Some faults show only as a wait that runs out, and a busy machine's measured patience would make that long.
    expect(await judge(changes, 1)).toMatchObject([{ verdict: "failed" }]);
  });
}
