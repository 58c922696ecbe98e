// Faults in frames, and in the histories that they carry.
import { fromBinary } from "@bufbuild/protobuf";
import { GreetingSchema, type History, OpenSchema } from "@guestwire/protocol";
import { CREDIT, DATA, END, frame, GREETING, MAX_OPEN_BYTES, OPEN, RESET } from "../frames/bytes.ts";
import { type Change, type Changes, editing } from "./frame-proxy.ts";

interface FrameFault {
  /** Completes "a backend that ...". */
  name: string;
  caughtBy: string;
  changes(): Changes;
}

const going = (name: string, caughtBy: string, up: Change): FrameFault => ({ name, caughtBy, changes: () => ({ up }) });

const reading = (name: string, caughtBy: string, change: (history: History) => unknown): FrameFault =>
  going(
    name,
    `snapshots/${caughtBy}`,
    editing(OPEN, OpenSchema, ({ history }) => {
      if (history) change(history);
      return { history };
    }),
  );

export const frameFaults: FrameFault[] = [
  going(
    "has no route to sessions in frames",
    "frames/every-service",
    editing(OPEN, OpenSchema, ({ path }) => ({ path: path.replace("SessionService", "None") })),
  ),
  going("gives up at a CREDIT that has flags", "frames/flags-are-ignored", (type, call, _, flags) =>
    type === CREDIT && flags !== 0 ? [frame(RESET, call)] : undefined,
  ),
  going("allows an OPEN one byte less", "frames/the-longest-open-and-the-last-number", (type, call, { length }) =>
    type === OPEN && length === MAX_OPEN_BYTES ? [frame(OPEN, call)] : undefined,
  ),
  going(
    "reads a credit as a signed number",
    "frames/the-most-credit",
    editing(OPEN, OpenSchema, ({ credit }) => ({ credit: Math.max(credit | 0, 0) })),
  ),
  {
    name: "drops credit that comes before the request",
    caughtBy: "frames/credit-adds-up-for-each-call",
    changes() {
      const whole = new Set<number>();
      return {
        up(type, call) {
          if (type === END) whole.add(call);
          return type === CREDIT && !whole.has(call) ? [] : undefined;
        },
      };
    },
  },
  {
    name: "reads one request at a time",
    caughtBy: "frames/large-requests-side-by-side",
    changes() {
      let reading: number | undefined;
      return {
        up(type, call) {
          if (type === DATA) reading ??= call;
          if (type === END && call === reading) reading = undefined;
          return undefined;
        },
        down: (type, call) => (type === CREDIT && call !== reading ? [] : undefined),
      };
    },
  },
  {
    name: "ignores a RESET once the request is whole",
    caughtBy: "frames/an-exec-that-loses-its-caller",
    changes() {
      const whole = new Set<number>();
      return {
        up(type, call) {
          if (type === END) whole.add(call);
          return type === RESET && whole.has(call) ? [] : undefined;
        },
      };
    },
  },
  going(
    "has no deadline for a call that waits for credit",
    "frames/deadline-with-no-credit",
    editing(OPEN, OpenSchema, ({ credit }) => (credit === 0 ? { timeoutMs: undefined } : {})),
  ),
  going(
    "takes a timeout of 0 for none",
    "frames/a-request-that-is-too-late",
    editing(OPEN, OpenSchema, ({ timeoutMs }) => ({ timeoutMs: timeoutMs || undefined })),
  ),
  {
    name: "goes on counting a call that was reset",
    caughtBy: "frames/every-ending-frees-its-place",
    changes: () => ({ up: (type) => (type === RESET ? [] : undefined) }),
  },
  reading("keeps 31 bits of a call's number", "every-call-counts-as-arrived", ({ connections }) => {
    for (const connection of connections) if (connection.arrivedCall >= 2 ** 31) connection.arrivedCall++;
  }),
  reading("checks only the first connection", "a-forgotten-call-among-true-ones", ({ connections }) =>
    connections.splice(1),
  ),
  {
    name: "greets only once more",
    caughtBy: "snapshots/greeted-again-at-each-restored",
    changes() {
      let greetings = 0;
      return { down: (type) => (type === GREETING && ++greetings > 2 ? [] : undefined) };
    },
  },
  rememberingFew(),
];

function rememberingFew(): FrameFault {
  const names: Buffer[] = [];
  const up = editing(OPEN, OpenSchema, ({ history }) => {
    const recent = names.slice(-256);
    if (history)
      history.connections = history.connections.filter(({ name }) => recent.some((each) => each.equals(name)));
    return { history };
  });
  const down: Change = (type, _, payload) => {
    if (type === GREETING) names.push(Buffer.from(fromBinary(GreetingSchema, payload).connectionName));
    return undefined;
  };
  const caughtBy = "snapshots/remembers-a-thousand-connections";
  return { name: "remembers 256 connections", caughtBy, changes: () => ({ up, down }) };
}
