// Kills an agent's serving process, and sometimes its successor too, before that one is ready.
import { setTimeout } from "node:timers/promises";
import type { VM } from "@guestwire/client";
import { signalPid, type TestAgent } from "@guestwire/testing";
import type { Dice } from "@guestwire/testing/dice";
import { childrenOf } from "./holdings.ts";

const RETURN_MS = 60_000;
/** One successor in this many is killed during its start-up. */
const START_UP_ODDS = 6;

export class Killer {
  kills = 0;
  /** How long the last serving process that was not killed during its start-up took to answer. */
  #startUpMs = 100;

  constructor(
    private readonly agent: TestAgent,
    private readonly vm: VM,
  ) {}

  /** Kills the process that serves now, and resolves once another has answered. */
  async strike(dice: Dice): Promise<void> {
    const { pid } = this.agent;
    const began = performance.now();
    const signal = AbortSignal.timeout(RETURN_MS);
    this.#kill(pid, dice);
    if (dice.oneIn(START_UP_ODDS)) {
      const successor = await this.#successorOf(pid, signal);
      // The random delay favours later instants, because the takeover only begins after Node has started.
      await setTimeout(this.#startUpMs * Math.sqrt(dice.between(0, 1000) / 1000) - (performance.now() - began));
      this.#kill(successor, dice);
      await this.#untilReplaced([pid, successor], signal);
    } else {
      await this.#untilReplaced([pid], signal);
      this.#startUpMs = performance.now() - began;
    }
    await this.vm.refreshInfo({ signal });
  }

  #kill(pid: number, dice: Dice): void {
    signalPid(pid, dice.oneIn(4) ? "SIGTERM" : "SIGKILL");
    this.kills++;
  }

  async #untilReplaced(killed: number[], signal: AbortSignal): Promise<void> {
    while (killed.includes(this.agent.pid)) await setTimeout(2, undefined, { signal });
  }

  /**
   * Waits for the next serving process. A program that is still being started has the same command line, but only one
   * thread.
   */
  async #successorOf(killed: number, signal: AbortSignal): Promise<number> {
    for (; ; await setTimeout(2, undefined, { signal })) {
      const successor = childrenOf(this.agent.keeperPid).find(
        ({ pid, threads, commandLine }) => pid !== killed && threads > 1 && commandLine.includes("guestwire-agent"),
      );
      if (successor) return successor.pid;
    }
  }
}
