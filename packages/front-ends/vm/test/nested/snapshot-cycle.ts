// One cycle of the snapshot test. It takes a snapshot under load, continues or restores the guest, and then checks
// every call that was made meanwhile.
import { setTimeout as sleep } from "node:timers/promises";
import type { VM } from "@guestwire/client";
import type { Relay } from "@guestwire/conformance/relay";
import type { Dice } from "@guestwire/testing/dice";
import { expect } from "vitest";
import { PATIENTLY, sh } from "../guest.ts";
import type { InnerGuest } from "./inner-guest.ts";
import { readLedger } from "./ledger.ts";
import {
  type Course,
  type Job,
  type Stream,
  startChain,
  startCommand,
  startEcho,
  startFileChange,
} from "./snapshot-jobs.ts";

/** What follows the snapshot. Only a rollback makes the guest forget anything. */
export type Sequel = "go on" | "restore at once" | "roll back";

export interface Rig {
  guest: InnerGuest;
  /** The client under test, which reaches the guest through the relay. */
  vm: VM;
  relay: Relay;
}

interface Entry extends Course {
  job: Job;
  /** The guest did this job after the snapshot, the client never got the answer, and the rollback undid it. */
  forgotten?: boolean;
  error?: unknown;
  settled: Promise<unknown>;
}

export class SnapshotCycle {
  readonly #entries: Entry[] = [];
  readonly #stop = new AbortController();
  #snapshotTaken = false;
  #rollbackAhead: boolean;

  constructor(
    private readonly rig: Rig,
    private readonly number: number,
    private readonly sequel: Sequel,
    /** Returns a separate random series for each purpose, so that timing does not change which choice goes where. */
    private readonly dice: (purpose: number) => Dice,
  ) {
    this.#rollbackAhead = sequel === "roll back";
  }

  /**
   * Runs the cycle, and throws if a call was lost, made twice or answered falsely. Returns how many calls succeeded and
   * how many were interrupted.
   */
  async run(): Promise<{ succeeded: number; interrupted: number }> {
    const { guest, vm } = this.rig;
    const dice = this.dice(0);
    const [chain, echo] = [startChain(vm), startEcho(vm, this.dice(1), this.#stop.signal)];
    for (const stream of [chain, echo]) this.#add(stream);
    await Promise.all([chain.flowing, echo.flowing]);
    const calling = this.#keepCalling(this.dice(2));
    try {
      await sleep(dice.between(0, 1000));
      await guest.pauseAndSnapshot();
      this.#snapshotTaken = true;
      await (this.sequel === "restore at once" ? guest.restore() : guest.resume());
      if (this.sequel === "roll back") await this.#rollBack(chain, dice);
      await sleep(dice.between(0, 500));
    } finally {
      this.#stop.abort();
    }
    await calling;
    return this.#finish();
  }

  #add(job: Job): Entry {
    const entry = { job, succeeded: false, beganAfterSnapshot: this.#snapshotTaken } as Entry;
    entry.settled = job.done
      .then(
        () => Object.assign(entry, { succeeded: true }),
        (error) => Object.assign(entry, { error }),
      )
      .then(() => Object.assign(entry, { endedBeforeRollback: this.#rollbackAhead }));
    this.#entries.push(entry);
    return entry;
  }

  #startCalls(): Entry[] {
    const name = `${this.number}-${this.#entries.length}`;
    const { vm } = this.rig;
    return [this.#add(startCommand(vm, `command-${name}`)), this.#add(startFileChange(vm, `folder-${name}`))];
  }

  /**
   * Makes calls until the cycle stops. It sometimes cuts the connection, so that calls are also retried for an ordinary
   * reason.
   */
  async #keepCalling(dice: Dice): Promise<void> {
    const { relay } = this.rig;
    while (!this.#stop.signal.aborted) {
      const calls = this.#startCalls();
      await sleep(dice.between(0, 400));
      if (dice.oneIn(4) && !relay.refusing) relay.cut();
      await Promise.all(calls.map(({ settled }) => settled));
    }
  }

  async #rollBack(chain: Stream, dice: Dice): Promise<void> {
    const { guest, relay } = this.rig;
    await sleep(dice.between(0, 2000));
    const loseAnswers = dice.oneIn(2);
    // Repeats a call until one completes with no cut during it. That shows that the next calls have a connection to
    // travel on.
    for (let faults = -1; loseAnswers && faults !== relay.faults; await this.rig.vm.stats()) faults = relay.faults;
    relay.refusing = true;
    if (loseAnswers) await this.#doUnanswered();
    await guest.restore();
    relay.cut();
    // Sometimes let the restored program print past the client's cursor, so that the cursor alone cannot reveal the
    // restore.
    if (dice.oneIn(2)) await this.#untilGuest(`test $(wc -c <chain) -gt ${chain.received().length}`);
    this.#rollbackAhead = false;
    relay.refusing = false;
  }

  async #doUnanswered(): Promise<void> {
    this.rig.relay.dropReply();
    const calls = this.#startCalls();
    await this.#untilGuest(calls.map(({ job }) => `test -e ${job.name}`).join(" && "));
    for (const call of calls) call.forgotten = true;
  }

  async #untilGuest(condition: string): Promise<void> {
    const inspector = await this.rig.guest.connect();
    await sh(inspector, `until ${condition}; do sleep 0.2; done`, { timeoutMs: PATIENTLY.timeout });
    await inspector.close();
  }

  async #finish(): Promise<{ succeeded: number; interrupted: number }> {
    const { guest, vm } = this.rig;
    const inspector = await guest.connect();
    await inspector.files.writeText("stop", "");
    await Promise.all(this.#entries.map(({ settled }) => settled));
    // A program whose call was interrupted keeps running, so it has to be cancelled.
    for (const { id } of await inspector.executions.list({ statuses: ["running"] }))
      await inspector.executions.cancel(id);
    const listing = await sh(
      inspector,
      'for name in *; do echo "#$name"; test -d $name || cat $name; done; echo "#"; rm -r *',
      {
        maxOutputBytes: 8 << 20,
      },
    );
    await inspector.close();
    await vm.refreshInfo();

    const files = new Map([...listing.matchAll(/#(.+)\n([^#]*)/g)].map(([, name, text]) => [name, text]));
    const evidence = { files, runsOf: await readLedger(guest) };
    for (const entry of this.#entries) {
      const { job, error, settled, ...course } = entry;
      try {
        if (error && (this.sequel !== "roll back" || entry.endedBeforeRollback || error.code !== "INTERRUPTED"))
          throw error;
        if (entry.forgotten) expect(entry.succeeded, "the retry of a forgotten call succeeded").toBe(false);
        job.check(entry, evidence);
      } catch (cause) {
        throw new Error(`cycle ${this.number} (${this.sequel}), ${job.name}: ${JSON.stringify(course)}`, { cause });
      }
    }
    const succeeded = this.#entries.filter((entry) => entry.succeeded).length;
    return { succeeded, interrupted: this.#entries.length - succeeded };
  }
}
