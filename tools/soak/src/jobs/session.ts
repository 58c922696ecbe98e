// A job that runs several lines in one session. Each line prints the session's state and then changes it, so a change
// that was lost, made twice or taken from another session shows in the next line's output.
import assert from "node:assert/strict";
import { BUDGET_LIMIT, hasCode } from "../agent-errors.ts";
import type { Runs } from "../ledger.ts";
import { assertBytes, type Execution, type Job, type Kind } from "./job.ts";

export const SESSION_JOB: Kind = { name: "session", weight: 2, run: runSession };

interface ShellState {
  directory: string;
  /** A shell variable, to which each line appends a word. */
  words: string;
  /** An exported variable, which each line increments. */
  lines: number;
  umask: string;
}

const PRINT_STATE = 'echo "$PWD $words $LINES_RUN"; umask';

function printed({ directory, words, lines, umask }: ShellState): string {
  return `${directory} ${words} ${lines}\n${umask}\n`;
}

async function runSession(job: Job): Promise<void> {
  const { rig, vm, dice } = job;
  const shell = dice.oneIn(10) ? "bash" : "sh";
  const options = { name: `job-${job.number}`, shell, login: dice.oneIn(10), cwd: "/" };
  const session = await job.retryRefused(() => vm.session(options));
  // The state after each line whose changes were kept. The first line prints nothing, and sets all of the state.
  const states: ShellState[] = [];
  const runLine = async ({ dice, signed }: Execution): Promise<Runs> => {
    const [before, word, code] = [states.at(-1), dice.bytes(3).toString("hex"), dice.between(0, 255)];
    const after: ShellState = {
      directory: dice.pick(["/", "/dev", "/etc", "/proc"]),
      words: (before?.words ?? "") + word,
      lines: (before?.lines ?? 0) + 1,
      umask: dice.pick(["0002", "0022", "0077"]),
    };
    const change = `cd ${after.directory}; words="$words"${word}; export LINES_RUN=$((LINES_RUN + 1)); umask ${after.umask}`;
    // The ledger is in the workspace, so the line signs it there and then returns to the session's directory.
    const line = `cd ${rig.workspace}; ${signed('cd "$OLDPWD"')}; ${before ? PRINT_STATE : ":"}; ${change}; exit ${code}`;
    const running = rig.pickClient(dice).execShell(line, { session: session.name });
    const { stdout, stderr, exit } = await running.catch((error) => {
      // The line ran, and only its result was evicted.
      if (hasCode(error, "EXPIRED")) states.push(after);
      throw error;
    });
    states.push(after);
    rig.tally.add("session lines");
    assertBytes("stdout", stdout, before ? printed(before) : "");
    assertBytes("stderr", stderr, "");
    assert.deepEqual(exit, { kind: "exited", code });
    return "once";
  };
  try {
    for (let linesLeft = dice.between(2, 6); linesLeft > 0; linesLeft--) {
      await job.execute("once", (execution) =>
        runLine(execution).catch((error): Runs => {
          if (!hasCode(error, "INVALID_STATE") || !error.message.includes(BUDGET_LIMIT)) throw error;
          // The agent had no room for the previous line's changes, and has refused this line in order to say so.
          job.blameBudget("session changes not kept", error);
          states.pop();
          return "never";
        }),
      );
    }
  } finally {
    await job.retryRefused(() => session.close());
  }
}
