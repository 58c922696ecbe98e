// A run is the process side of an execution: one program, from its launch until the last of its processes is gone.
//
// This file launches the program, connects its descriptors, and finds both again after a takeover. ending.ts handles the
// exit, stops.ts handles requests to stop, and state.ts holds what the three share.
//
// The serving process can be killed between any two lines of these files. So every decision, such as to stop, is saved in
// the shared memory before it has any effect. The next serving process derives everything else from the exit that the
// keeper reports, the state of the pipes, and the clock.
import { readlinkSync } from "node:fs";
import { resizePty } from "@guestwire/linux";
import { isActive, type StopCauseName } from "@guestwire/protocol";
import type { TerminalSize } from "../../emulator/terminal-size.ts";
import { Fault } from "../../fault.ts";
import { keeper } from "../../keeper/keeper.ts";
import type { Budget } from "../../memory/budget.ts";
import type { Transfers } from "../../memory/transfers.ts";
import { Pump } from "../output/pump.ts";
import { markerOf } from "../record.ts";
import type { RunOptions, SavedRun } from "../saved-execution.ts";
import { type Launched, type LaunchOptions, launch, resumeLaunch, spawnProgressOf } from "../start/launch.ts";
import { Stdio } from "../start/stdio.ts";
import { LOST_TREE, lostTree } from "../tree/lost.ts";
import { type SignalScope, signalGroup, signalLeader, signalTree } from "../tree/signal.ts";
import type { StopState } from "../tree/stop.ts";
import type { Tree, TreeTracker } from "../tree/tree.ts";
import { Ending } from "./ending.ts";
import { type RunHost, RunState } from "./state.ts";

export class Run {
  readonly #state: RunState;
  readonly #ending: Ending;
  #treeName: string | undefined;
  #hungUp: boolean | undefined;

  /** A new run does nothing until `launch`, and one that is restored from `saved` does nothing until `takeOver`. */
  constructor(
    private readonly host: RunHost,
    budget: Budget,
    private readonly transfers: Transfers,
    readonly options: RunOptions,
    saved?: SavedRun,
  ) {
    this.#state = new RunState(host, budget, options, saved);
    this.#ending = new Ending(this.#state, saved);
    this.#treeName = saved?.treeName;
    this.#hungUp = saved?.hungUp;
  }

  get saved(): SavedRun {
    const { life, process, inputPipe } = this.#state;
    const { pendingGraceMs, deferredStop, stop } = this.#ending.stops.saved;
    return {
      life: life.state,
      treeName: this.#treeName,
      populated: process?.tree.populated || undefined,
      hungUp: this.#hungUp,
      inputPipe,
      pendingGraceMs,
      deferredStop,
      stop,
    };
  }

  get stopping(): boolean {
    return this.#ending.stops.stopping;
  }

  get hasSurvivors(): boolean {
    return this.#state.hasSurvivors;
  }

  /** The agent's ends of the output pipes, or of the terminal, that are still open. */
  get outputFds(): number[] {
    return this.#state.process?.stdio.outputs.flatMap(([, end]) => (end.closed ? [] : [end.fd])) ?? [];
  }

  launch(options: Omit<LaunchOptions, "slot" | "marker" | "scriptPath" | "onTreeEmpty" | "onPrepared">): void {
    const { record, slot } = this.host;
    const { scriptPath } = this.options;
    // The script's path is saved before the file is created. Otherwise a crash could leave a file that nobody removes.
    if (scriptPath) this.host.save();
    const onTreeEmpty = this.#ending.advance.bind(this.#ending);
    const onPrepared = this.#onPrepared.bind(this);
    const whole = Object.assign(options, { slot, marker: markerOf(record), scriptPath, onTreeEmpty, onPrepared });
    this.#state.abortLaunch = launch(whole, this.#onLaunched.bind(this));
    // A launch that is waiting for its user to be looked up has not saved the execution yet. Saving charges the budget,
    // and that charge must be in place before the next start is admitted.
    if (this.host.unsaved) this.host.save();
    this.#ending.stops.startDeadlineTimer();
  }

  /**
   * Finds the descriptors and the tree that the previous serving process left. The returned function continues the run.
   * Call it only after every run has found its tree, because orphans cannot be assigned to trees before then.
   */
  takeOver(tracker: TreeTracker, saved: SavedRun): () => void {
    const { record, slot } = this.host;
    if (record.pid === undefined && !isActive(record.status)) return () => {};
    const { exitCollected } = this.#state;
    const pid = record.pid ?? spawnProgressOf(slot).pid;
    const stdio = new Stdio(slot);
    stdio.takeOver(record.terminal !== undefined, !exitCollected);
    const [marker, onEmpty] = [markerOf(record), this.#ending.advance.bind(this.#ending)];
    const tree =
      this.#treeName === LOST_TREE ? lostTree(marker, onEmpty) : tracker.takeOver(marker, this.#treeName, onEmpty);
    if (pid !== 0) tree.started(pid);
    if (exitCollected) tree.leaderEnded(saved.populated ?? false);
    if (record.pid === undefined) return () => this.#continueLaunch(stdio, tree);
    const process = { pid, stdio, tree };
    this.#createPumps(process);
    return () => this.#continueRun(process, saved.stop);
  }

  /** Reads the program's output again, after backpressure has paused it. Call it when the log may have room. */
  resume(): void {
    this.#state.pumps.resume();
  }

  /**
   * Checks whether the program has exited, and returns whether `signal` will then be a single request to the keeper. Only
   * for such a signal can the next serving process learn whether it went out: see sent-signals.ts.
   */
  prepareSignal(scope: SignalScope): boolean {
    this.#ending.pollExit();
    return scope === "process" || (scope === "group" && this.#state.process?.tree.leader !== undefined);
  }

  signal(signal: number, scope: SignalScope): boolean {
    if (!this.#state.process) return false;
    const { tree, pid } = this.#state.process;
    switch (scope) {
      case "process":
        return signalLeader(tree, "process", signal);
      case "group":
        return signalGroup(tree, pid, signal);
      case "tree":
        return signalTree(tree, signal);
    }
  }

  stop(cause: StopCauseName, graceMs?: number): void {
    this.#ending.stops.request(cause, graceMs);
  }

  resize(size: TerminalSize): void {
    const master = this.#state.process?.stdio.terminal?.master;
    if (master?.closed || !this.#state.active) return;
    this.host.screen?.noteResize(size);
    this.host.record.terminal = size;
    this.host.save();
    if (master) resizePty(master, size.cols, size.rows);
  }

  /**
   * Writes the emulator's answers to the program's terminal queries. They are not a caller's input, so they do not advance
   * the input's offset, and they are dropped if the terminal's buffer is full.
   */
  answerQueries(answers: string): void {
    const master = this.#state.process?.stdio.terminal?.master;
    const bytes = Buffer.from(answers);
    if (master && !master.closed) master.write(bytes, 0, bytes.length);
  }

  /** Closes the terminal, keeping what the program has written so far. The kernel then sends the program SIGHUP. */
  hangUp(): void {
    const { process, pumps } = this.#state;
    this.#hungUp = true;
    this.host.save();
    if (!process) return;
    pumps.drain();
    pumps.close();
    this.#ending.advance();
  }

  release(): void {
    this.#state.process?.tree.release?.();
  }

  #onPrepared(command: string, tree: Tree): void {
    this.host.record.command ||= command;
    this.#treeName = tree.name;
    this.host.save();
  }

  #onLaunched(outcome: Launched | Fault): void {
    const state = this.#state;
    const { record, output } = this.host;
    const { stops } = this.#ending;
    state.abortLaunch = undefined;
    if (outcome instanceof Fault) {
      const { code, message, facts } = stoppedBeforeStart(state.life.cause) ?? outcome;
      record.failure = { code, message, facts: { ...facts, executionId: record.id, started: "no" } };
      stops.onLaunchEnded(undefined);
      output.abandon();
      state.apply({ kind: "startFailed" });
      this.host.changed();
      return;
    }
    const { input } = outcome.stdio;
    record.pid = outcome.pid;
    state.inputPipe = input && readlinkSync(`/proc/self/fd/${input.fd}`);
    this.#createPumps(outcome);
    state.apply({ kind: "started" });
    stops.onLaunchEnded(outcome.tree);
    this.#beginPumping(outcome);
    this.#ending.advance();
  }

  #createPumps(process: Launched): void {
    const state = this.#state;
    const { host, transfers } = this;
    state.process = process;
    if (host.record.outputLeftOpen) state.openLaterOutput();
    const sink = host.later ?? host.output;
    const onProgress = this.#ending.advance.bind(this.#ending);
    state.pumps.use(
      process.stdio.outputs.map(([name, end]) => new Pump(end, name, sink, state.budget, transfers, onProgress)),
    );
  }

  #beginPumping({ pid, stdio }: Launched): void {
    const { record, input } = this.host;
    if (!this.#state.exitCollected)
      keeper().programs.watch(pid, this.options.beganAt, () => this.#ending.collectExit());
    this.resume();
    const sink = stdio.inputSink(this.transfers);
    // A resize, input or a hang-up may have been requested during the launch, or just as the previous serving process died.
    if (record.terminal) this.resize(record.terminal);
    if (sink) input?.connect(sink);
    if (this.#hungUp) this.hangUp();
  }

  #continueLaunch(stdio: Stdio, tree: Tree): void {
    this.#state.abortLaunch = resumeLaunch(this.host.slot, { stdio, tree }, this.#onLaunched.bind(this));
    this.#ending.stops.abortLaunchIfAsked();
    this.#ending.stops.startDeadlineTimer();
  }

  #continueRun(process: Launched, stop: StopState | undefined): void {
    const [state, ending] = [this.#state, this.#ending];
    const { exited, outputEnded } = state.life.state;
    if (stop) ending.stops.begin(process.tree, stop);
    // The previous serving process had closed these pipes, but died before it told the keeper to close its copies.
    if (outputEnded && !this.host.later) state.pumps.close();
    this.#beginPumping(process);
    ending.collectExit();
    if (exited && !outputEnded) ending.waitForFilters(process);
    if (!state.active) state.markSurvivors();
    ending.stops.startDeadlineTimer();
    ending.advance();
  }
}

function stoppedBeforeStart(cause: StopCauseName | undefined): Fault | undefined {
  if (cause === undefined) return undefined;
  const code = cause === "timeout" || cause === "expiry" ? "TIMED_OUT" : "ABORTED";
  return new Fault(code, `the execution was stopped (${cause}) before its program started`);
}
