// One run of the soak: a warm-up, a baseline census, the rounds, and a last census.
//
// A round keeps a fixed number of jobs running until it has had its share of the executions. Connections are cut in
// every round, and `ROUNDS` says which have kills and budget pressure too. When a round's last job has ended, the ledger
// and the gateway's database are audited, and the agent must be running nothing.
import { setTimeout } from "node:timers/promises";
import { Dice } from "@guestwire/testing/dice";
import { type Census, findLeaks, takeCensus } from "./census.ts";
import { Crowd } from "./crowd.ts";
import { GATEWAY_KILL } from "./jobs/gateway.ts";
import type { Kind } from "./jobs/job.ts";
import { KINDS } from "./jobs/kinds.ts";
import { LEDGER_FILE } from "./ledger.ts";
import type { Rig } from "./rig.ts";
import { Runner } from "./runner.ts";
import { Schedule } from "./schedule.ts";
import { DISTURBANCES } from "./tally.ts";

interface Round {
  /** The round ends when this share of the run's executions is done. */
  until: number;
  /** How many jobs run at once, as a share of the concurrency. With fewer jobs, each connection is cut more often. */
  load: number;
  kills: boolean;
  pressure: boolean;
}

const WARM_UP: Round = { until: 0.04, load: 1 / 10, kills: false, pressure: false };
/**
 * A process that replaces a killed one has a new heap, so the later rounds have no kills, and a leak has time to show.
 * Keeping the kills close together also saves CPU time, since each process that lives long optimises its code afresh.
 */
const ROUNDS: Round[] = [
  { until: 0.1, load: 1 / 4, kills: true, pressure: false },
  { until: 0.18, load: 1 / 20, kills: true, pressure: false },
  { until: 0.3, load: 1, kills: true, pressure: true },
  { until: 0.45, load: 1 / 10, kills: false, pressure: true },
];
const LAST_ROUND: Round = { until: 1, load: 1 / 10, kills: false, pressure: false };

/** Fewer jobs at once would leave the cores idle while programs wait for their timeouts. */
const MIN_JOBS_AT_ONCE = 20;
/** Under pressure, one member of the crowd leaves for each this many jobs at once. A member's room holds about two jobs. */
const JOBS_PER_FREED_MEMBER = 4;
/** The average count of executions between disturbances of a kind. A short round has shorter intervals, so that it has each kind. */
const INTERVALS = { cut: 200, servingProcessKill: 400, gatewayKill: 1200 };
/** After this many problems no more are printed, and no more jobs are begun. */
const MAX_PROBLEMS = 20;
/** How long the figures of a census get to settle, beyond the time for which the agent remembers ids. */
const SETTLE_MS = 60_000;
const CENSUS_PAUSE_MS = 1000;
const RELEASES_AT_ONCE = 64;

export class Soak {
  readonly runner: Runner;
  problems = 0;
  /** The size of the largest crowd, all of whose programs the agent reported as running at once. */
  mostAtOnce = 0;
  /** Once this is set, no more jobs are begun, and the run goes on to its audits and its last census. */
  windingDown = false;
  #schedules = 0;

  constructor(
    private readonly rig: Rig,
    private readonly onProblem: (problem: string) => void,
  ) {
    this.runner = new Runner(rig, (problem) => this.#report(problem));
  }

  get #goesOn(): boolean {
    return !this.windingDown && this.problems < MAX_PROBLEMS;
  }

  /** Runs until at least `count` programs have signed the ledger. */
  async run(count: number): Promise<{ baseline: Census; end: Census }> {
    const { rig, runner } = this;
    await rig.direct.files.write(LEDGER_FILE, "");
    await this.#runRound(WARM_UP, count);
    await this.#releaseRecords();
    const baseline = await this.#steadyCensus();
    for (const round of ROUNDS) if (this.#goesOn) await this.#runRound(round, count);
    // An audit takes back the executions that were stopped before they signed, so the last round may need a sequel.
    while (runner.executions < count && this.#goesOn) await this.#runRound(LAST_ROUND, count);
    await rig.earlyCancels.count(rig.direct);
    await this.#releaseRecords();
    const end = await this.#lastCensus(baseline);

    this.#report(...findLeaks(baseline, end));
    const [{ agent }, kills] = [await rig.direct.stats(), rig.servingProcessKills.ended];
    if (agent.restarts !== kills) this.#report(`the serving process ended ${agent.restarts} times, for ${kills} kills`);
    if (runner.executions < count) this.#report(`only ${runner.executions} of ${count} executions were run`);
    this.#report(...rig.tally.findMissing(DISTURBANCES), ...runner.passed.findMissing(KINDS.map(({ name }) => name)));
    return { baseline, end };
  }

  /** Runs one job of the seed by itself, with cut connections and no other disturbance. */
  async replay(job: number): Promise<void> {
    await this.rig.direct.files.write(LEDGER_FILE, "");
    this.rig.cutConnectionsFor(1);
    await this.runner.run(job);
    await this.#audit();
  }

  /** Runs only jobs of one kind, with cut connections and no other disturbance, to measure what they cost. */
  async runOnly(kind: Kind, jobs: number): Promise<void> {
    await this.rig.direct.files.write(LEDGER_FILE, "");
    this.rig.cutConnectionsFor(MIN_JOBS_AT_ONCE);
    let left = jobs;
    await atOnce(MIN_JOBS_AT_ONCE, async () => {
      while (left-- > 0 && this.#goesOn) await this.runner.runNext(kind);
    });
    await this.#audit();
  }

  async #runRound(round: Round, count: number): Promise<void> {
    const { until, load, pressure } = round;
    const { rig, runner } = this;
    const { concurrency } = rig.options;
    const jobsAtOnce = Math.max(Math.ceil(concurrency * load), Math.min(concurrency, MIN_JOBS_AT_ONCE));
    runner.round = { jobsAtOnce, pressure };
    rig.cutConnectionsFor(jobsAtOnce + (pressure ? concurrency : 0));

    const crowd = new Crowd(rig, runner);
    if (pressure) {
      await crowd.fillBudget();
      this.mostAtOnce = Math.max(this.mostAtOnce, crowd.size);
      await crowd.release(Math.ceil(jobsAtOnce / JOBS_PER_FREED_MEMBER));
    }
    // The crowd's executions count for the round. However short it is, it also has as many other jobs as it runs at once.
    const end = Math.max(Math.ceil(until * count) - crowd.size, runner.executions + jobsAtOnce);
    const kills = (): number => rig.servingProcessKills.ended + rig.gateway.kills;
    const killsBefore = kills();
    const schedules = this.#scheduleDisturbances(round, end - runner.executions, jobsAtOnce);
    await atOnce(jobsAtOnce, async () => {
      while (runner.executions < end && this.#goesOn) {
        await runner.runNext();
        for (const schedule of schedules) schedule.strikeIfDue();
      }
    });
    for (const schedule of schedules) await schedule.idle();
    if (pressure) rig.tally.add("kills under budget pressure", kills() - killsBefore);
    await crowd.release();
    await this.#audit();
  }

  #scheduleDisturbances({ kills }: Round, executions: number, jobsAtOnce: number): Schedule[] {
    const { rig, runner } = this;
    const schedule = (usualInterval: number, strike: (dice: Dice) => Promise<void>): Schedule => {
      // The dice of jobs have the numbers from 0 up.
      const dice = new Dice(rig.options.seed, -++this.#schedules);
      const plan = {
        interval: Math.min(usualInterval, executions),
        minInterval: jobsAtOnce,
        strike: () => strike(dice).catch((error) => this.#report(`a disturbance failed: ${error}`)),
      };
      return new Schedule(plan, dice, () => runner.executions);
    };
    const cuts = schedule(INTERVALS.cut, async (dice) => rig.cutOneRelay(dice));
    if (!kills) return [cuts];
    return [
      cuts,
      schedule(INTERVALS.servingProcessKill, (dice) => rig.killServingProcess(dice.oneIn(4) ? "TERM" : "KILL")),
      schedule(INTERVALS.gatewayKill, () => runner.runNext(GATEWAY_KILL)),
    ];
  }

  async #audit(): Promise<void> {
    const { direct, ownerless, stored } = this.rig;
    this.rig.cutConnectionsFor(0);
    for (const { id, status, args, labels } of await direct.executions.list({
      statuses: ["starting", "running", "cancelling"],
    })) {
      // The agent would stop an execution with no owner by itself, but only after five minutes.
      if (!ownerless.has(labels.signature ?? "")) this.#report(`${JSON.stringify(args.at(-1))} was left ${status}`);
      await direct.executions.cancel(id);
    }
    ownerless.clear();
    await this.runner.auditLedger();
    this.#report(...(await stored.auditAndDelete()));
  }

  /** The agent refuses to release a record whose processes live on. */
  async #releaseRecords(): Promise<void> {
    const { executions } = this.rig.direct;
    const records = (await executions.list()).values();
    await atOnce(RELEASES_AT_ONCE, async () => {
      for (const { id, args } of records)
        await executions.release(id).catch(({ message }) => this.#report(`${JSON.stringify(args.at(-1))}: ${message}`));
    });
  }

  /** Waits until two censuses agree. Connections that are still closing would raise the baseline, and hide a leak. */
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

  /** Waits for the agent to forget the ids that were used, and for every figure to return, but only until a deadline. */
  async #lastCensus(baseline: Census): Promise<Census> {
    const { rig } = this;
    const deadline = performance.now() + 1.1 * rig.options.idMemoryMs + SETTLE_MS;
    const holdsIds = async (): Promise<boolean> =>
      (await rig.direct.stats()).agent.budgetUsedBytes > rig.earlyCancels.budgetBytes;
    while ((await holdsIds()) && performance.now() < deadline) await setTimeout(CENSUS_PAUSE_MS / 4);
    const first = await takeCensus(rig);
    let last = first;
    while (findLeaks(baseline, last).length > 0 && performance.now() < deadline) {
      await setTimeout(CENSUS_PAUSE_MS);
      last = await takeCensus(rig);
      // Each census runs a command, whose id stays in the budget for a while. So only the first shows an empty budget.
      last.agent["budget bytes"] = first.agent["budget bytes"];
    }
    return last;
  }

  #report(...problems: string[]): void {
    for (const problem of problems) if (this.problems++ < MAX_PROBLEMS) this.onProblem(problem);
  }
}

async function atOnce(count: number, work: () => Promise<void>): Promise<void> {
  await Promise.all(Array.from({ length: count }, work));
}
