// The jobs that run while a snapshot is taken and restored. Each job checks afterwards that the answer it got was true.
import { setTimeout as sleep } from "node:timers/promises";
import type { VM } from "@guestwire/client";
import type { Dice } from "@guestwire/testing/dice";
import { expect } from "vitest";
import { STAMP, signing } from "./ledger.ts";

/** What is known once a cycle is over. */
export interface Evidence {
  /** The workspace at the end of the cycle: each file's text, and "" for a folder. */
  files: Map<string, string>;
  /** The stamps of a command's runs, including runs that a restore has undone. */
  runsOf(name: string): string[];
}

/** How a job ended, and when it ran relative to the snapshot and the rollback. */
export interface Course {
  succeeded: boolean;
  /** The job began after the snapshot, so the snapshot holds no part of it. */
  beganAfterSnapshot: boolean;
  /** The job was over before a rollback, which may then have undone it. */
  endedBeforeRollback: boolean;
}

export interface Job {
  name: string;
  done: Promise<unknown>;
  check(course: Course, evidence: Evidence): void;
}

export interface Stream extends Job {
  /** Resolves once the program has printed something, so that a snapshot taken afterwards finds it running. */
  flowing: Promise<void>;
  received(): string;
}

const EXITED = { kind: "exited", code: 0 };

/**
 * Prints until the file `stop` exists. Each line begins with the stamp that ended the line before it. So if output from
 * before a restore is joined to output from after it, the chain breaks.
 */
export function startChain(vm: VM): Stream {
  const script = `last=0; until test -e stop; do
    ${STAMP}; line="$last $0 $stamp"; echo "$line"; echo "$line" >>chain; last=$stamp; sleep 0.1
  done`;
  const stream = follow(vm.spawn({ command: "sh", args: ["-c", script, "x".repeat(1000)], stdin: false }));
  return {
    ...stream,
    name: "chain",
    check({ succeeded }, { files }) {
      const lines = stream.received().split("\n").slice(0, -1);
      const stamps = lines.map((line) => line.split(" "));
      expect(stamps.map(([first]) => first)).toEqual(["0", ...stamps.slice(0, -1).map((words) => words[2])]);
      if (succeeded) expectSame(stream.received(), files.get("chain"));
    },
  };
}

/** Starts `tee`, and feeds it random text until `stop` is aborted. */
export function startEcho(vm: VM, dice: Dice, stop: AbortSignal): Stream {
  let sent = "";
  const starting = vm.spawn({ command: "tee", args: ["echo"] });
  const stream = follow(starting);
  const feeding = starting.then(async ({ stdin }) => {
    const input = stdin.getWriter();
    while (!stop.aborted) {
      const piece = dice.bytes(1 + dice.size(8192)).toString("hex");
      sent += piece;
      await input.write(piece);
      await sleep(200);
    }
    await input.close();
  });
  return {
    ...stream,
    name: "echo",
    done: Promise.all([stream.done, feeding]),
    check({ succeeded }, { files }) {
      for (const got of [stream.received(), files.get("echo") ?? ""]) {
        expectSame(got, succeeded ? sent : sent.slice(0, got.length));
      }
    },
  };
}

export function startCommand(vm: VM, name: string): Job {
  let stamp: string;
  return {
    name,
    done: vm.exec(signing(name)).then(({ stdout, exit }) => {
      expect(exit).toEqual(EXITED);
      stamp = Buffer.from(stdout).toString().trim();
    }),
    check({ succeeded, beganAfterSnapshot, endedBeforeRollback }, { files, runsOf }) {
      const survivingRuns = files.get(name)?.match(/\d+/g) ?? [];
      expect(survivingRuns.length).toBeLessThanOrEqual(1);
      if (succeeded && !endedBeforeRollback) expect(survivingRuns).toEqual([stamp]);
      // A program that was running at the snapshot continues both before and after the restore, so it may appear in the
      // ledger twice for one start.
      if (!beganAfterSnapshot) return;
      expect(runsOf(name).length).toBeLessThanOrEqual(1);
      if (succeeded) expect(runsOf(name)).toEqual([stamp]);
    },
  };
}

/** If the guest made this change twice with no restore in between, it would fail with ALREADY_EXISTS. */
export function startFileChange(vm: VM, name: string): Job {
  return {
    name,
    done: vm.files.makeDirectory(name),
    check({ succeeded, beganAfterSnapshot, endedBeforeRollback }, { files }) {
      if (succeeded && !endedBeforeRollback) expect(files.has(name)).toBe(true);
      if (beganAfterSnapshot && (endedBeforeRollback || !succeeded)) expect(files.has(name)).toBe(false);
    },
  };
}

function follow(starting: ReturnType<VM["spawn"]>): Pick<Stream, "done" | "flowing" | "received"> {
  let received = "";
  let onOutput = (): void => {};
  const hasOutput = new Promise<void>((resolve) => {
    onOutput = resolve;
  });
  const done = starting.then(async (child) => {
    for await (const bytes of child.stdout) {
      received += Buffer.from(bytes);
      onOutput();
    }
    expect(await child.exit).toEqual(EXITED);
  });
  return { done, flowing: Promise.race([hasOutput, done]), received: () => received };
}

/** Compares two long texts without printing their diff, which would fill the screen. */
function expectSame(got: string, wanted = ""): void {
  expect({ length: got.length, same: got === wanted }).toEqual({ length: wanted.length, same: true });
}
