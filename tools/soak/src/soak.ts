// A soak: a warm-up and a census, the jobs, and then the ledger's audit and a second census.
import { setTimeout } from "node:timers/promises";
import { inspect } from "node:util";
import type { VM } from "@guestwire/client";
import { Dice } from "@guestwire/testing/dice";
import { type Census, findLeaks, takeCensus } from "./census.ts";
import { crowd } from "./crowd.ts";
import { ENDING_JOBS } from "./ending-jobs.ts";
import { GATEWAY_JOBS } from "./gateway-jobs.ts";
import type { Kind } from "./job.ts";
import { Killer } from "./killer.ts";
import { auditLedger, LEDGER_FILE, type Runs, signLedger } from "./ledger.ts";
import type { Rig } from "./rig.ts";
import { STOPPED_JOBS } from "./stopped-jobs.ts";

export const KINDS = [...ENDING_JOBS, ...STOPPED_JOBS, ...GATEWAY_JOBS];
/** A job that takes longer is lost. */
const JOB_MS = 300_000;
/** After this many problems no more are told, and no more jobs are begun. */
const MAX_PROBLEMS = 20;
const MAX_WARM_UP = 2000;
/** Each round begins with a crowd. */
const ROUND = 10_000;
/** The rounds take these shares of the concurrency in turn. With fewer at once, a connection is cut more often. */
const SHARES = [1, 1 / 4, 1 / 20];
/** How long figures get to settle, beyond the time for which ids are remembered. */
const SETTLE_MS = 60_000;
const CENSUS_PAUSE_MS = 1000;

export interface SoakReport {
  /** How many jobs of each kind were right. */
  passed: Record<string, number>;
  cuts: number;
  kills: number;
  seconds: number;
  baseline: Census;
  end: Census;
}

export class Soak {
  done = 0;
  problems = 0;
  /** No more jobs are begun, and the run goes on to its audit and census. */
  windingDown = false;
  readonly #passed: Record<string, number> = {};
  readonly #told = new Map<number, Runs>();
  #killer: Killer | undefined;
  #concurrency = 1;

  constructor(
    private readonly rig: Rig,
    private readonly onProblem: (problem: string) => void,
  ) {}

  get #goesOn(): boolean {
    return !this.windingDown && this.problems < MAX_PROBLEMS;
  }

  async run(count: number): Promise<SoakReport> {
    const { rig } = this;
    const began = performance.now();
    const warmUp = Math.min(MAX_WARM_UP, Math.ceil(count / 4));
    await this.#load(warmUp);
    const baseline = await this.#steadyCensus();
    // A new serving process has a new heap. So the second half has no kill, and a leak there still shows at the end.
    const span = { from: warmUp, until: (warmUp + count) / 2 };
    const killer = new Killer(rig.direct, rig.options.seed, span, (problem) => this.#report(problem));
    this.#killer = killer;
    for (let round = 0; this.done < count && this.#goesOn; round++) {
      await this.#load(Math.min(this.done + ROUND, count), SHARES[round % SHARES.length]);
    }
    const seconds = (performance.now() - began) / 1000;

    const deadline = performance.now() + 1.1 * rig.options.idMemoryMs + SETTLE_MS;
    // A census uses an id, which the budget pays for until it is forgotten.
    while ((await rig.budgetBytes()) > 0 && performance.now() < deadline) await setTimeout(250);
    const first = await takeCensus(rig);
    let end = first;
    while (findLeaks(baseline, end).length > 0 && performance.now() < deadline) {
      await setTimeout(CENSUS_PAUSE_MS);
      end = await takeCensus(rig);
      end.agent["budget bytes"] = first.agent["budget bytes"];
    }
    this.#report(...findLeaks(baseline, end));
    const { restarts } = (await rig.direct.stats()).agent;
    if (restarts !== killer.kills)
      this.#report(`the serving process ended ${restarts} times, for ${killer.kills} kills`);
    return { passed: this.#passed, cuts: rig.cuts, kills: killer.kills, seconds, baseline, end };
  }

  /** Runs one job by itself, as it was in the run with this seed, unless it was in a crowd. */
  async replay(job: number): Promise<void> {
    await this.#begin(1);
    await this.#runJob(job);
    await this.#finish();
  }

  async #load(end: number, share = 1): Promise<void> {
    const concurrency = Math.ceil(this.rig.options.concurrency * share);
    await this.#begin(concurrency);
    let next = this.done;
    const size = Math.min(concurrency, Math.floor((end - next) / 2));
    const together = crowd(size);
    await Promise.all(Array.from({ length: size }, () => this.#runJob(next++, together)));
    const work = async (): Promise<void> => {
      while (next < end && this.#goesOn) await this.#runJob(next++);
    };
    await Promise.all(Array.from({ length: concurrency }, work));
    await this.#finish();
  }

  async #begin(concurrency: number): Promise<void> {
    await this.rig.direct.files.write(LEDGER_FILE, "");
    this.#concurrency = concurrency;
    this.rig.cutFor(concurrency);
  }

  async #finish(): Promise<void> {
    const { direct } = this.rig;
    await this.#killer?.idle();
    this.rig.cutFor(0);
    this.#report(...auditLedger(await direct.files.readText(LEDGER_FILE), this.#told));
    this.#told.clear();
    for (const { id, status, args } of await direct.executions.list()) {
      await direct.executions.release(id).catch(({ message }) => {
        this.#report(`${JSON.stringify(args.at(-1))} was left ${status}: ${message}`);
      });
    }
  }

  async #runJob(number: number, given?: Kind): Promise<void> {
    const { rig } = this;
    const dice = new Dice(rig.options.seed, number);
    const kind = given ?? dice.weighted(KINDS);
    const vm: VM = dice.pick(rig.clients);
    const sh = (line: string) => ({ command: "/bin/sh", args: ["-c", `${signLedger(number)}; ${line}`] });
    let timer: NodeJS.Timeout | undefined;
    const lost = new Promise<never>((_, reject) => {
      timer = globalThis.setTimeout(() => reject(new Error(`it had not ended after ${JOB_MS} ms`)), JOB_MS);
    });
    try {
      this.#told.set(number, await Promise.race([kind.run({ rig, vm, dice, sh }), lost]));
      this.#passed[kind.name] = (this.#passed[kind.name] ?? 0) + 1;
    } catch (error) {
      this.#told.set(number, "at most once");
      const text = inspect(error, { depth: 4, maxArrayLength: 8, maxStringLength: 300 });
      this.#report(`job ${number} (${kind.name}, client ${rig.clients.indexOf(vm)}): ${text}`);
    }
    clearTimeout(timer);
    this.done++;
    this.#killer?.jobsDone(this.done, this.#concurrency);
  }

  #report(...problems: string[]): void {
    for (const problem of problems) if (this.problems++ < MAX_PROBLEMS) this.onProblem(problem);
  }

  /** Connections that are still closing would raise the baseline, and hide a leak of their size. */
  async #steadyCensus(): Promise<Census> {
    const counts = (census: Census): string => String(Object.values(census).map(({ descriptors }) => descriptors));
    let last = await takeCensus(this.rig);
    for (let waited = 0; waited < SETTLE_MS; waited += CENSUS_PAUSE_MS) {
      await setTimeout(CENSUS_PAUSE_MS);
      const before = last;
      last = await takeCensus(this.rig);
      if (counts(before) === counts(last)) break;
    }
    return last;
  }
}
