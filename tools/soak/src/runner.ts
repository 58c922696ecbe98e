// Runs single jobs, and judges how each one ends.
//
// A full memory budget lets the agent refuse a call, or evict a finished execution's output or record. The runner accepts
// those outcomes only in a round with budget pressure, and counts them. In any other round they are problems.
import { setTimeout as sleep } from "node:timers/promises";
import { inspect } from "node:util";
import { Dice } from "@guestwire/testing/dice";
import { hasCode, isBudgetError, isRefusedStart, isTooLateToRepeat } from "./agent-errors.ts";
import type { Attempt, Job, Kind } from "./jobs/job.ts";
import { KINDS } from "./jobs/kinds.ts";
import { auditLedger, LEDGER_FILE, type Runs, signLedger } from "./ledger.ts";
import type { Rig } from "./rig.ts";
import { type Event, Tally } from "./tally.ts";

/** A job that takes longer counts as lost. */
const JOB_MS = 300_000;
/** Each execution of a job has dice of its own, so a job may have this many at most. */
const MAX_EXECUTIONS_PER_JOB = 15;
/** A refused call waits up to this long for each job that runs at once, which is about as long as one job takes. */
const REFUSAL_PAUSE_MS = 10;

export class Runner {
  /** How many jobs of each kind ended rightly. */
  readonly passed = new Tally<string>();
  /** How many programs have signed the ledger. Between audits, this includes those that only may have signed. */
  executions = 0;
  /** The present round's conditions. */
  round = { jobsAtOnce: 1, pressure: false };
  #auditedExecutions = 0;
  #jobs = 0;
  readonly #expected = new Map<string, Runs>();

  constructor(
    private readonly rig: Rig,
    private readonly onProblem: (problem: string) => void,
  ) {}

  /** Runs the next job, of the kind that its number decides unless one is given. It never rejects. */
  runNext(kind?: Kind, limitMs?: number): Promise<void> {
    return this.run(this.#jobs++, kind, limitMs);
  }

  async run(number: number, givenKind?: Kind, limitMs = JOB_MS): Promise<void> {
    const { rig } = this;
    const dice = this.#diceFor(number, 0);
    // The first jobs are one of each kind, so that even a short run has them all.
    const kind = givenKind ?? KINDS[number] ?? dice.weighted(KINDS);
    const job = this.#makeJob(number, dice);
    let timer: NodeJS.Timeout | undefined;
    const lost = new Promise<never>((_, reject) => {
      timer = setTimeout(() => reject(new Error(`it had not ended after ${limitMs} ms`)), limitMs);
    });
    try {
      await Promise.race([kind.run(job), lost]);
      this.passed.add(kind.name);
    } catch (error) {
      const path = rig.paths.findIndex(({ vm }) => vm === job.vm);
      const text = inspect(error, { depth: 4, maxArrayLength: 8, maxStringLength: 300 });
      this.onProblem(`job ${number} (${kind.name}, path ${path}${this.round.pressure ? ", pressure" : ""}): ${text}`);
    }
    clearTimeout(timer);
  }

  /** Compares the ledger with what the jobs were told, and empties it. No job may be running. */
  async auditLedger(): Promise<void> {
    const { files } = this.rig.direct;
    const { programsRun, problems } = auditLedger(await files.readText(LEDGER_FILE), this.#expected);
    for (const problem of problems) this.onProblem(problem);
    this.#auditedExecutions += programsRun;
    this.executions = this.#auditedExecutions;
    this.#expected.clear();
    await files.write(LEDGER_FILE, "");
  }

  #diceFor(job: number, execution: number): Dice {
    return new Dice(this.rig.options.seed, job * (MAX_EXECUTIONS_PER_JOB + 1) + execution);
  }

  #makeJob(number: number, dice: Dice): Job {
    let [executions, starts] = [0, 0];
    const job: Job = {
      rig: this.rig,
      number,
      vm: this.rig.pickClient(dice),
      dice,
      blameBudget: (event, cause) => this.#blameBudget(event, cause),
      retryRefused: (call) => this.#retryRefused(call),
      execute: async (runs, attempt) => {
        executions++;
        while ((await this.#attempt(job, `${number}.${++starts}`, executions, runs, attempt)) === "refused")
          await this.#pauseAfterRefusal();
      },
    };
    return job;
  }

  async #attempt(
    job: Job,
    signature: string,
    index: number,
    runs: Runs,
    attempt: Attempt,
  ): Promise<"refused" | "done"> {
    const signed = (line: string): string => `${signLedger(signature)}; ${line}`;
    const sh = (line: string) => ({ command: "/bin/sh", args: ["-c", signed(line)] });
    const dice = this.#diceFor(job.number, index);
    // If the job fails, nothing more is known than this.
    this.#expected.set(signature, "at most once");
    let outcome = runs;
    try {
      outcome = (await attempt({ ...job, dice, signature, signed, sh })) ?? runs;
    } catch (error) {
      if (isRefusedStart(error)) {
        this.#blameBudget("starts refused", error);
        this.#expected.set(signature, "never");
        return "refused";
      }
      await this.#acceptEviction(error);
    }
    this.#expected.set(signature, outcome);
    if (outcome !== "never") this.executions++;
    return "done";
  }

  /** Throws `error`, unless it says that an execution's result was evicted or did not fit. */
  async #acceptEviction(error: unknown): Promise<void> {
    if (isBudgetError(error) && error.detail.started === "yes")
      this.#blameBudget("results too large for the budget", error);
    else if (hasCode(error, "EXPIRED") && !isTooLateToRepeat(error))
      this.#blameBudget("logs or records evicted", error);
    else throw error;
    const { executionId } = error.detail;
    if (!executionId) return;
    // The job ended early, so it has not stopped the children that its program may have left.
    await this.rig.direct.executions.cancel(executionId).catch((failure) => {
      if (!hasCode(failure, "EXPIRED")) throw failure;
    });
  }

  async #retryRefused<T>(call: () => Promise<T>): Promise<T> {
    for (;;) {
      try {
        return await call();
      } catch (error) {
        if (!isBudgetError(error)) throw error;
        this.#blameBudget("other calls refused", error);
      }
      await this.#pauseAfterRefusal();
    }
  }

  #blameBudget(event: Event, cause: unknown): void {
    if (!this.round.pressure) throw cause;
    this.rig.tally.add(event);
  }

  #pauseAfterRefusal(): Promise<void> {
    return sleep(Math.random() * REFUSAL_PAUSE_MS * this.round.jobsAtOnce);
  }
}
