// Puts the agent's memory budget under pressure. The crowd is a set of programs that each wait for a line of input.
// The agent reserves budget for every running program and its input, so a large enough crowd fills the budget. Some
// members are then let go, which leaves room for only a part of the jobs that the round runs at once.
import assert from "node:assert/strict";
import { buffer } from "node:stream/consumers";
import { isRefusedStart } from "./agent-errors.ts";
import { detached } from "./jobs/ending.ts";
import { assertBytes, type Execution, executionKind } from "./jobs/job.ts";
import type { Runs } from "./ledger.ts";
import type { Rig } from "./rig.ts";
import type { Runner } from "./runner.ts";

const STARTS_AT_ONCE = 32;
/** A member waits for a whole round, so it gets longer than other jobs before it counts as lost. */
const MEMBER_LIMIT_MS = 3_600_000;

interface Member {
  release(): void;
  ended: Promise<void>;
}

export class Crowd {
  readonly #members: Member[] = [];
  #full = false;

  constructor(
    private readonly rig: Rig,
    private readonly runner: Runner,
  ) {}

  get size(): number {
    return this.#members.length;
  }

  /** Starts members until the agent refuses one. A log that was written just before must then have been evicted. */
  fillBudget(): Promise<void> {
    const { direct } = this.rig;
    const fill = async (detachedId: string): Promise<void> => {
      await direct.executions.wait(detachedId);
      const addUntilFull = async (): Promise<void> => {
        while (!this.#full) await this.#addMember();
      };
      await Promise.all(Array.from({ length: STARTS_AT_ONCE }, addUntilFull));
      assert.equal((await direct.stats()).agent.running, this.size, "executions running at once");
    };
    return this.runner.runNext(executionKind("detached", 0, "once", (execution) => detached(execution, fill)));
  }

  /** Lets members end, and checks their output. */
  async release(count = this.size): Promise<void> {
    const leaving = this.#members.splice(0, count);
    for (const { release } of leaving) release();
    await Promise.all(leaving.map(({ ended }) => ended));
  }

  /** Resolves once the member runs, or has been refused. */
  #addMember(): Promise<void> {
    return new Promise((started) => {
      const waitForInput = async ({ vm, dice, sh, blameBudget }: Execution): Promise<Runs> => {
        const child = await vm.spawn(sh('read word; echo "$word"')).catch((error) => {
          this.#full = true;
          if (!isRefusedStart(error)) throw error;
          blameBudget("starts refused", error);
        });
        if (!child) return "never";
        await new Promise<void>((release) => {
          this.#members.push({ release, ended });
          started();
        });
        const line = `${dice.bytes(8).toString("hex")}\n`;
        await child.stdin.getWriter().write(line);
        assertBytes("stdout", await buffer(child.stdout), line);
        return "once";
      };
      const ended: Promise<void> = this.runner
        .runNext(executionKind("crowd", 0, "once", waitForInput), MEMBER_LIMIT_MS)
        .then(started);
    });
  }
}
