// Decides what a request to stop a run does. tree/stop.ts sends the signals.
//
// A request comes from a Cancel, the deadline, a shutdown, an absent owner or too much output. Its effect depends on how
// far the run has got:
//
// - During the launch there is no process to signal. The launch is aborted, and if the program starts all the same, it is
//   stopped at once.
// - While the program runs, its tree is stopped, and the request's cause decides the final status.
// - After the program's exit, the rest of the tree is stopped. The cause counts only if the command is still going on,
//   for example because a filter is at work. A request that arrives before the first check for filters is deferred until
//   that check is done, because the stop would kill a filter before it could be found.
// - During a stop, a second request can only shorten the grace period.
import type { StopCauseName } from "@guestwire/protocol";
import { monotonicMs } from "../../clock.ts";
import type { SavedRun } from "../saved-execution.ts";
import { MAX_LISTED, Stop, type StopReport, type StopState, stopAfter } from "../tree/stop.ts";
import type { Tree } from "../tree/tree.ts";
import type { RunState } from "./state.ts";

/** How long past its deadline a launch may take before it counts as hung. */
const HUNG_LAUNCH_MS = 2000;

/** The steps of a run's ending that a stop has to trigger. */
export interface EndingSteps {
  /** Asks the keeper whether the program has exited, and handles the exit if it has. */
  pollExit(): void;
  /** Ends the execution's output. The caller must have drained the pipes first. */
  endOutput(): void;
}

export class Stops {
  #current: Stop | undefined;
  /** The grace period of a stop that was requested during the launch. */
  #pendingGraceMs: number | undefined;
  /** A stop that waits for the first check for filters. */
  #deferred: SavedRun["deferredStop"];
  /** The deadline has passed. After the program's exit, that stops the run only if a filter is found. */
  #overdue = false;

  constructor(
    private readonly run: RunState,
    private readonly ending: EndingSteps,
    saved: SavedRun | undefined,
  ) {
    this.#pendingGraceMs = saved?.pendingGraceMs;
    this.#deferred = saved?.deferredStop;
  }

  get saved(): Pick<SavedRun, "pendingGraceMs" | "deferredStop" | "stop"> {
    return { pendingGraceMs: this.#pendingGraceMs, deferredStop: this.#deferred, stop: this.#current?.state };
  }

  /** The tree is being signalled, or will be as soon as the program has started. */
  get stopping(): boolean {
    return this.#current !== undefined || this.#pendingGraceMs !== undefined;
  }

  get hasDeferred(): boolean {
    return this.#deferred !== undefined;
  }

  /** With no cause, this only stops the processes that the program has left behind, and does not affect the status. */
  request(cause: StopCauseName | undefined, graceMs = this.run.options.killGraceMs): void {
    const { run } = this;
    // If the program has just exited by itself, that exit is the true ending and must be recorded first.
    this.ending.pollExit();
    const commandEnded = run.exitCollected && !run.life.state.childrenCount;
    // A deferred stop came before the deadline, and so keeps its cause.
    this.#overdue ||= cause === "timeout" && !this.#deferred;
    if (cause === "timeout" && (commandEnded || !run.active)) return;
    if (!run.active && !run.hasSurvivors) return;
    const causeDependsOnFilters = commandEnded && cause !== undefined && cause !== "output_limit";
    const shortestGraceMs = Math.min(graceMs, this.#deferred?.graceMs ?? Infinity);
    if (causeDependsOnFilters && run.filterWait?.beforeFirstCheck) {
      this.#deferred = { cause: this.#deferred?.cause ?? cause, graceMs: shortestGraceMs };
      run.host.save();
      run.filterWait.checkSoon();
    } else {
      this.#deferred = undefined;
      this.#stop(cause, shortestGraceMs);
    }
  }

  startDeadlineTimer(): void {
    const { run } = this;
    const { beganAt, timeoutMs } = run.options;
    if (timeoutMs === undefined || !run.active) return;
    const leftMs = Math.max(Math.ceil(beganAt + timeoutMs - monotonicMs()), 0);
    run.deadline = setTimeout(this.request.bind(this, "timeout", undefined), leftMs);
  }

  /** The command is not over after all, so the stops that were held back since the program's exit take effect. */
  onFilterFound(): void {
    const deferred = this.#deferred;
    if (this.#overdue) this.request("timeout");
    else if (deferred) this.request(deferred.cause, deferred.graceMs);
  }

  /** Call this when no filter is left to wait for, and before the status can become final. */
  stopLeftoversIfAsked(): void {
    const { run } = this;
    if (this.#current) return;
    if (this.#deferred || (run.options.afterExit === "kill" && run.hasSurvivors))
      this.request(undefined, this.#deferred?.graceMs);
  }

  /** Carries out a stop that was requested during the launch. With no tree, the launch has failed. */
  onLaunchEnded(tree: Tree | undefined): void {
    const graceMs = this.#pendingGraceMs;
    this.#pendingGraceMs = undefined;
    if (tree && graceMs !== undefined) this.begin(tree, stopAfter(graceMs));
  }

  /** After a takeover, repeats the abort of a launch that the previous serving process had been asked to stop. */
  abortLaunchIfAsked(): void {
    if (this.#pendingGraceMs !== undefined) this.#abortLaunch(this.run.life.cause);
  }

  /** Begins to signal the tree, or continues a stop that the previous serving process had begun. */
  begin(tree: Tree, state: StopState): void {
    const { host } = this.run;
    this.#current = new Stop(tree, state, (report) => this.#onStopped(report));
    // The stop is saved before the first signal goes out, and again afterwards to record that SIGTERM was sent.
    host.save();
    this.#current.begin();
    host.unsaved = true;
    host.changed();
  }

  /** Lets a stop notice that its tree is empty without waiting for its next poll. */
  onTreeEmpty(): void {
    this.#current?.check();
  }

  #stop(cause: StopCauseName | undefined, graceMs: number): void {
    const { run } = this;
    run.filterWait?.cancel();
    if (run.abortLaunch) {
      this.#pendingGraceMs = Math.min(graceMs, this.#pendingGraceMs ?? Infinity);
      run.apply({ kind: "stopBegan", cause });
      run.host.changed();
      this.#abortLaunch(cause);
    } else if (this.#current) {
      this.#current.hasten(graceMs);
      run.apply({ kind: "stopBegan", cause });
      run.host.changed();
    } else if (run.process) {
      run.apply({ kind: "stopBegan", cause });
      this.begin(run.process.tree, stopAfter(graceMs));
    }
  }

  #abortLaunch(cause: StopCauseName | undefined): void {
    // A short deadline must not make a healthy launch fail, so the launch gets time to finish. The program is then stopped.
    this.run.abortLaunch?.(cause === "timeout" ? HUNG_LAUNCH_MS : 0);
  }

  #onStopped({ killed, survivors }: StopReport): void {
    const { run } = this;
    const { record } = run.host;
    record.killed = [...(record.killed ?? []), ...killed].slice(0, MAX_LISTED);
    record.survivors = survivors;
    run.pumps.drainThen(() => {
      this.ending.endOutput();
      run.pumps.close();
      run.host.later?.seal();
      this.#current = undefined;
      run.apply({ kind: "stopEnded" });
      run.host.changed();
    });
  }
}
