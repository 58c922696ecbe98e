// Faults in streaming output and input.
import { Readable } from "node:stream";
import { AckMode, type Event, Status } from "@guestwire/protocol";
import type { Fault } from "./fault.ts";
import { ignoring } from "./starting.ts";

export const streamingFaults: Fault[] = [
  {
    name: "drops the tail of a result",
    caughtBy: "exit/output-comes-first",
    result(response) {
      response.stdout = response.stdout.subarray(0, 16_384);
    },
  },
  {
    name: "drops the tail of a stream",
    caughtBy: "output/slow-reader",
    events: without(({ kind }) => kind.case === "output" && kind.value.cursor > 1_200_000n),
  },
  {
    name: "buffers without bound",
    caughtBy: "backpressure/stalled-reader",
    stream: ignoring({ ackMode: AckMode.AUTO }),
    events: (events) => Readable.from(events, { highWaterMark: Number.MAX_SAFE_INTEGER }),
  },
  {
    name: "acknowledges output for its reader",
    caughtBy: "backpressure/within-the-window",
    stream: ignoring({ ackMode: AckMode.AUTO }),
  },
  {
    name: "swaps the streams",
    caughtBy: "output/streams-apart",
    result(response) {
      [response.stdout, response.stderr] = [response.stderr, response.stdout];
    },
  },
  { name: "merges the streams", caughtBy: "output/many-small-writes", start: ignoring({ mergeStderr: true }) },
  { name: "never merges the streams", caughtBy: "output/merged-in-order", start: ignoring({ mergeStderr: false }) },
  {
    name: "treats output as text",
    caughtBy: "output/every-byte-value",
    result(response) {
      response.stdout = Buffer.from(Buffer.from(response.stdout).toString());
    },
  },
  {
    name: "ends the last line",
    caughtBy: "output/no-final-newline",
    result(response) {
      if ((response.stdout.at(-1) ?? 10) !== 10) response.stdout = Buffer.concat([response.stdout, Buffer.of(10)]);
    },
  },
  {
    name: "holds output back until a line is whole",
    caughtBy: "output/prompt",
    async *events(events) {
      const held: Event[] = [];
      for await (const event of events) {
        // These events can arrive at any time, and must not flush the held output.
        if (event.kind.case === "input" || event.kind.case === "heartbeat") {
          yield event;
          continue;
        }
        held.push(event);
        if (event.kind.case !== "output" || event.kind.value.data.includes(10)) yield* held.splice(0);
      }
    },
  },
  {
    name: "sends the exit before the output",
    caughtBy: "exit/log-is-complete-at-the-exit",
    async *events(events) {
      const held: Event[] = [];
      for await (const event of events) {
        if (event.kind.case === "end") yield* held;
        if (event.kind.case === "output") held.push(event);
        else yield event;
      }
    },
  },
  {
    name: "closes a stream with no end",
    caughtBy: "output/event-order",
    events: without(({ kind }) => kind.case === "end"),
  },
  {
    name: "hides a gap",
    caughtBy: "history/detached-never-blocks",
    events: without(({ kind }) => kind.case === "gap"),
  },
  {
    name: "cuts output short in silence",
    caughtBy: "overflow/at-the-limit-and-past-it",
    result({ record }) {
      if (record?.status === Status.CANCELLED) Object.assign(record, { status: Status.EXITED, cause: 0 });
    },
  },
  { name: "resumes from the beginning", caughtBy: "resume/after-the-exit", stream: ignoring({ cursor: 0n }) },
  {
    name: "stops a program when its caller leaves",
    caughtBy: "abandon/never",
    start: ignoring({ abandonAfterMs: 0, neverAbandon: false }),
  },
  { name: "applies a repeated write twice", caughtBy: "input/offsets", input: ignoring({ offset: undefined }) },
  { name: "never ends the input", caughtBy: "input/after-its-end", input: ignoring({ eof: false }) },
  {
    name: "lets anyone with a key take over",
    caughtBy: "owner/others-are-refused",
    stream(request) {
      request.takeover = request.ownerKey !== "";
    },
  },
  { name: "obeys a replaced owner", caughtBy: "owner/old-epoch-never-returns", ack: ignoring({ ownerEpoch: 0 }) },
];

function without(dropped: (event: Event) => boolean): Fault["events"] {
  return async function* (events) {
    for await (const event of events) if (!dropped(event)) yield event;
  };
}
