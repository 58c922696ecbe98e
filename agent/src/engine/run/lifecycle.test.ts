import { isActive } from "@guestwire/protocol";
import { check } from "@guestwire/testing/fuzz";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Lifecycle } from "./lifecycle.ts";

const CAUSES = ["timeout", "expiry", "cancel", "output_limit", "abandoned", "shutdown"];
const stop = fc.record({ kind: fc.constant("stopBegan"), cause: fc.constantFrom(...CAUSES) });
const afterStart = fc.oneof(
  stop,
  fc.constantFrom({ kind: "exited", outOfMemory: false }, { kind: "outputEnded" }, { kind: "stopEnded" }),
);

/** The model that the lifecycle is compared with. It computes the status afresh from the whole history of events. */
function expected(afterExit, history) {
  const has = (kind, events = history) => events.some((event) => event.kind === kind);
  const cause = history.find(
    (event, i) =>
      event.kind === "stopBegan" &&
      (afterExit === "follow" || event.cause === "output_limit" || !has("exited", history.slice(0, i))),
  )?.cause;
  const over = has("startFailed") || has("stopEnded") || (has("exited") && has("outputEnded") && !has("stopBegan"));
  if (!over) return { cause, status: cause ? "cancelling" : has("started") ? "running" : "starting" };
  if (cause) return { cause, status: cause === "timeout" || cause === "expiry" ? "timed_out" : "cancelled" };
  return { cause, status: has("startFailed") ? "failed" : "exited" };
}

test("the status follows from the events in any order, and a final one never changes", () => {
  const events = fc
    .tuple(
      fc.array(stop, { maxLength: 2 }),
      fc.constantFrom("started", "started", "startFailed"),
      fc.array(afterStart, { maxLength: 8 }),
    )
    .map(([early, kind, rest]) => [...early, { kind }, ...rest]);
  check(
    fc.property(fc.constantFrom("leave", "follow", "kill"), events, (afterExit, all) => {
      const life = new Lifecycle(afterExit);
      const history = [];
      for (const event of all) {
        if (event.kind === "stopEnded" && !history.some(({ kind }) => kind === "stopBegan")) continue;
        if (isActive(expected(afterExit, history).status)) history.push(event);
        life.apply(event);
        expect({ cause: life.cause, status: life.status }).toEqual(expected(afterExit, history));
      }
    }),
    2000,
  );
});

test("lack of memory is the cause of an exit, unless a stop came first", () => {
  const run = (...events) => {
    const life = new Lifecycle("leave");
    for (const event of [{ kind: "started" }, ...events]) life.apply(event);
    return [life.status, life.cause];
  };
  const killed = { kind: "exited", outOfMemory: true };
  expect(run(killed, { kind: "outputEnded" })).toEqual(["exited", "out_of_memory"]);
  expect(run({ kind: "stopBegan", cause: "timeout" }, killed, { kind: "stopEnded" })).toEqual(["timed_out", "timeout"]);
});
