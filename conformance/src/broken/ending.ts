// Faults in how an execution ends or is stopped, and in how that is reported.
import { create } from "@bufbuild/protobuf";
import { AfterExit, ExitSchema, ExitSignalSchema, SignalScope, Status } from "@guestwire/protocol";
import type { Fault } from "./fault.ts";
import { ignoring } from "./starting.ts";

export const endingFaults: Fault[] = [
  {
    name: "folds signals into 128+n",
    caughtBy: "exit/signal-is-not-a-code",
    record({ exit }) {
      if (exit?.kind.case === "signal") exit.kind = { case: "code", value: 128 + exit.kind.value.number };
    },
  },
  {
    name: "takes an exit code above 128 for a signal",
    caughtBy: "exit/every-code",
    record({ exit }) {
      if (exit?.kind.case !== "code" || exit.kind.value <= 128) return;
      exit.kind = { case: "signal", value: create(ExitSignalSchema, { number: exit.kind.value - 128 }) };
    },
  },
  {
    name: "reports a signal that has no name as exit code 0",
    caughtBy: "exit/killed-is-not-success",
    record({ exit }) {
      if (exit?.kind.case === "signal" && !exit.kind.value.name) exit.kind = { case: "code", value: 0 };
    },
  },
  {
    name: "invents exit code 0 for a program that has not ended",
    caughtBy: "resume/before-the-exit",
    record(record) {
      record.exit ??= create(ExitSchema, { kind: { case: "code", value: 0 } });
    },
  },
  {
    name: "calls a timeout an exit",
    caughtBy: "timeout/is-never-success",
    record(record) {
      if (record.status === Status.TIMED_OUT) record.status = Status.EXITED;
    },
  },
  {
    name: "throws away the output at a timeout",
    caughtBy: "timeout/keeps-partial-output",
    result(response) {
      if (response.record?.status === Status.TIMED_OUT) response.stdout = new Uint8Array();
    },
  },
  { name: "kills with no grace", caughtBy: "timeout/keeps-partial-output", start: ignoring({ killGraceMs: 0 }) },
  {
    name: "kills only the leader",
    caughtBy: "cancel/stops-the-tree",
    async cancel({ id }, real) {
      await real.signal({ id });
      return real.wait({ id, untilExit: true });
    },
  },
  {
    name: "answers Cancel before the tree is gone",
    caughtBy: "cancel/hastened",
    cancel: ({ id }, real) => real.cancel({ id, noWait: true }),
  },
  {
    name: "signals the leader for the group",
    caughtBy: "signal/scopes",
    signal: ignoring({ scope: SignalScope.PROCESS }),
  },
  {
    name: "signals the tree for the leader",
    caughtBy: "signal/after-the-end",
    signal: ignoring({ scope: SignalScope.TREE }),
  },
  { name: "sends a repeated signal twice", caughtBy: "signal/repeated-request", signal: ignoring({ requestId: "" }) },
  {
    name: "waits for a child that holds the output",
    caughtBy: "children/holding-the-pipe",
    start: ignoring({ afterExit: AfterExit.FOLLOW }),
  },
  {
    name: "kills the children at the exit",
    caughtBy: "children/holding-the-pipe",
    start: ignoring({ afterExit: AfterExit.KILL }),
  },
];
