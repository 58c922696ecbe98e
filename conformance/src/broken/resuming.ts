// Faults in what a backend checks of a stream that resumes, and in what it knows after its serving process has died.
import { OutputStream } from "@guestwire/protocol";
import { type Fault, faultOf } from "./fault.ts";
import { afterARestart } from "./outliving.ts";
import type { Tampering } from "./proxy.ts";

const streaming = (name: string, caughtBy: string, stream: Tampering["stream"]): Fault => ({
  name,
  caughtBy: `snapshots/${caughtBy}`,
  stream,
});

export const resumingFaults: Fault[] = [
  streaming("lets a reader resume one byte too far", "one-byte-past-what-was-sent", (request) => {
    if (request.cursor === 1n) request.resumes = false;
  }),
  streaming("checks a tail only with `resumes`", "tails-of-every-size", (request) => {
    if (!request.resumes) request.receivedTail = undefined;
  }),
  streaming("hashes only what it still has of a tail", "a-tail-that-is-no-longer-kept", ({ receivedTail }) => {
    if (receivedTail) receivedTail.bytes = 2;
  }),
  streaming("checks no tail in a repeated start", "a-repeated-start", (request) => {
    if (request.execution.case === "start") request.receivedTail = undefined;
  }),
  faultOf("changes the owner before it checks a tail", "snapshots/a-refusal-changes-nothing", {
    async *stream(request, real) {
      if (request.takeover) for await (const _ of real.stream({ ...request, receivedTail: undefined })) break;
      yield* real.stream(request);
    },
  }),
  {
    name: "counts what children print later as a part of an Exec's result",
    caughtBy: "children/result-ends-at-acknowledged",
    record(record) {
      record.acknowledged = record.outputBytes;
    },
  },
  afterARestart("has forgotten an Exec's input", "outlive/ids-and-results", (restarted) => ({
    start(request) {
      if (restarted() && "stdin" in request && request.stdin.length > 0) request.stdin = Buffer.from("first");
    },
  })),
  afterARestart("takes all of the log for stdout", "outlive/what-each-start-asked-for", (restarted) => ({
    async *events(events) {
      for await (const event of events) {
        if (restarted() && event.kind.case === "output") event.kind.value.stream = OutputStream.STDOUT;
        yield event;
      }
    },
  })),
];
