// The life of one program, from its launch until the last of its processes is gone.
//
// The serving process can die between any two lines here. So a decision, such as to stop, is saved before it has any
// effect, and the next process works out all the rest again: from the program's ending, its pipes and the clock.

import { readlinkSync } from "node:fs";
import { resizePty } from "@guestwire/linux";
import { isActive, type StopCauseName } from "@guestwire/protocol";
import { monotonicMs } from "../clock.ts";
import type { TerminalSize } from "../emulator/terminal-size.ts";
import { Fault } from "../fault.ts";
import { keeper } from "../keeper/keeper.ts";
import type { ProgramEnding } from "../keeper/programs.ts";
import type { Budget } from "../memory/budget.ts";
import type { Slot } from "../memory/slots.ts";
import type { Transfers } from "../memory/transfers.ts";
import type { Input } from "./input.ts";
import { Lifecycle, type LifeEvent } from "./lifecycle.ts";
import { Linger, type LingerHost } from "./linger.ts";
import { LaterOutput } from "./output/later.ts";
import type { Output } from "./output/output.ts";
import { Pump } from "./output/pump.ts";
import { Pumps } from "./output/pumps.ts";
import { type ExecutionRecord, markerOf } from "./record.ts";
import type { RunOptions, SavedRun } from "./saved-execution.ts";
import type { Screen } from "./screen/screen.ts";
import {
  type AbortLaunch,
  type Launched,
  type LaunchOptions,
  launch,
  resumeLaunch,
  spawnProgressOf,
} from "./start/launch.ts";
import { removeScript } from "./start/script.ts";
import { Stdio } from "./start/stdio.ts";
import type { SignalScope } from "./tree/signal.ts";
import { signalGroup, signalLeader, signalTree } from "./tree/signal.ts";
import { MAX_LISTED, Stop, type StopReport, type StopState, stopAfter } from "./tree/stop.ts";
import { LOST_TREE, lostTree } from "./tree/strays.ts";
import type { Tree, TreeTracker } from "./tree/tree.ts";

/** Under KILL, a filter that was started just before the exit gets this long to take up its input. */
const BEFORE_KILL_MS = 50;
/** How long past its deadline a launch may take before it counts as hung. */
const HUNG_LAUNCH_MS = 2000;

/** What a run writes to and reports to. */
export interface RunHost {
  readonly record: ExecutionRecord;
  readonly slot: Slot;
  readonly output: Output;
  later: LaterOutput | undefined;
  readonly input: Input | undefined;
  readonly screen?: Pick<Screen, "noteResize">;
  /** The record or `saved` is no longer as it was stored. The next `changed` saves them. */
  unsaved: boolean;
  /** The record has its exit, which nobody has been told yet. After a takeover it may be called again. */
  onExit(): void;
  save(): void;
  changed(): void;
}

export class Run {
  readonly #life: Lifecycle;
  readonly #pumps: Pumps;
  #abortLaunch: AbortLaunch | undefined;
  #treeName: string | undefined;
  #process: Launched | undefined;
  /** The program's ending has been taken from the keeper, although it may not be published yet. */
  #collected: boolean;
  /** The time of an exit that left no output open. It may have come while no process served. */
  #endedAt: number | undefined;
  #hungUp: boolean | undefined;
  #deadline: NodeJS.Timeout | undefined;
  #overdue = false;
  #linger: Linger | undefined;
  #inputPipe: string | undefined;
  #stop: Stop | undefined;
  /** The grace of a stop that was asked for during the launch. */
  #pendingGraceMs: number | undefined;

  /** Nothing happens until `launch` or, with `earlier`, until `takeOver`. */
  constructor(
    private readonly host: RunHost,
    private readonly budget: Budget,
    private readonly transfers: Transfers,
    readonly options: RunOptions,
    earlier?: SavedRun,
  ) {
    this.#life = new Lifecycle(options.afterExit, earlier?.life);
    this.#pumps = new Pumps(budget, () => host.changed());
    this.#collected = earlier?.life.exited ?? false;
    this.#treeName = earlier?.treeName;
    this.#hungUp = earlier?.hungUp;
    this.#inputPipe = earlier?.inputPipe;
    this.#pendingGraceMs = earlier?.pendingGraceMs;
  }

  get saved(): SavedRun {
    return {
      life: this.#life.state,
      treeName: this.#treeName,
      populated: this.#process?.tree.populated || undefined,
      hungUp: this.#hungUp,
      inputPipe: this.#inputPipe,
      pendingGraceMs: this.#pendingGraceMs,
      stop: this.#stop?.state,
    };
  }

  get stopping(): boolean {
    return this.#stop !== undefined || this.#pendingGraceMs !== undefined;
  }

  /** A process that escaped its tree still shows by the pipe that it holds. */
  get hasSurvivors(): boolean {
    if (!this.#process || (!this.host.record.exit && isActive(this.#life.status))) return false;
    return this.#process.tree.populated || this.#pumps.anyOpen;
  }

  /** The agent's ends of the output that is still open. */
  get outputFds(): number[] {
    return this.#process?.stdio.outputs.flatMap(([, end]) => (end.closed ? [] : [end.fd])) ?? [];
  }

  launch(options: Omit<LaunchOptions, "slot" | "marker" | "scriptPath" | "onTreeEmpty" | "onPrepared">): void {
    const { record, slot } = this.host;
    const { scriptPath } = this.options;
    // The file must not exist before anything names it.
    if (scriptPath) this.host.save();
    const onTreeEmpty = this.#progress.bind(this);
    const onPrepared = this.#onPrepared.bind(this);
    const whole = Object.assign(options, { slot, marker: markerOf(record), scriptPath, onTreeEmpty, onPrepared });
    this.#abortLaunch = launch(whole, this.#onLaunched.bind(this));
    // It waits for its user to be looked up. Saving charges the budget, which the next start must find done.
    if (this.host.unsaved) this.host.save();
    this.#watchDeadline();
  }

  /** Finds its descriptors and its tree again. Returns what sets it going, for when every tree has been found. */
  takeOver(tracker: TreeTracker, earlier: SavedRun): () => void {
    const { record, slot } = this.host;
    if (record.pid === undefined && !isActive(record.status)) return () => {};
    const pid = record.pid ?? spawnProgressOf(slot).pid;
    const stdio = new Stdio(slot);
    stdio.takeOver(record.terminal !== undefined, !this.#collected);
    const [marker, onEmpty] = [markerOf(record), this.#progress.bind(this)];
    const tree =
      this.#treeName === LOST_TREE ? lostTree(marker, onEmpty) : tracker.takeOver(marker, this.#treeName, onEmpty);
    if (pid !== 0) tree.started(pid);
    if (this.#collected) tree.leaderEnded(earlier.populated ?? false);
    if (record.pid === undefined) return () => this.#resumeLaunch(stdio, tree);
    const process = { pid, stdio, tree };
    this.#connect(process);
    return () => this.#goOn(process, earlier.stop);
  }

  /** The log may have room again. */
  resume(): void {
    this.#pumps.resume();
  }

  /** Looks whether the program has ended, and says whether `signal` then needs only one request to the keeper. */
  prepareSignal(scope: SignalScope): boolean {
    this.#collectExit("ask");
    return scope === "process" || (scope === "group" && this.#process?.tree.leader !== undefined);
  }

  signal(signal: number, scope: SignalScope): boolean {
    if (!this.#process) return false;
    const { tree, pid } = this.#process;
    switch (scope) {
      case "process":
        return signalLeader(tree, "process", signal);
      case "group":
        return signalGroup(tree, pid, signal);
      case "tree":
        return signalTree(tree, signal);
    }
  }

  /** With no cause it only clears up after the program. */
  stop(cause: StopCauseName | undefined, graceMs = this.options.killGraceMs): void {
    // The program may have ended by itself a moment ago, and that is then the true ending.
    this.#collectExit("ask");
    const ended = this.#collected && !this.#life.state.childrenCount;
    this.#overdue ||= cause === "timeout";
    if (cause === "timeout" && (ended || !isActive(this.#life.status))) return;
    if (!isActive(this.#life.status) && !this.hasSurvivors) return;
    this.#linger?.cancel();
    if (this.#abortLaunch) {
      this.#pendingGraceMs = Math.min(graceMs, this.#pendingGraceMs ?? Infinity);
      this.#apply({ kind: "stopBegan", cause });
      this.#giveUpLaunch(cause);
    } else if (this.#stop) {
      this.#stop.hasten(graceMs);
      this.#apply({ kind: "stopBegan", cause });
    } else if (this.#process) {
      this.#apply({ kind: "stopBegan", cause }, false);
      this.#beginStop(this.#process.tree, stopAfter(graceMs));
    }
  }

  resize(size: TerminalSize): void {
    const master = this.#process?.stdio.terminal?.master;
    if (master?.closed || !isActive(this.#life.status)) return;
    this.host.screen?.noteResize(size);
    this.host.record.terminal = size;
    this.host.save();
    if (master) resizePty(master, size.cols, size.rows);
  }

  /** Answers as a terminal would. That is no caller's input, so it has no offset, and a full terminal does not get it. */
  answerQueries(answers: string): void {
    const master = this.#process?.stdio.terminal?.master;
    const bytes = Buffer.from(answers);
    if (master && !master.closed) master.write(bytes, 0, bytes.length);
  }

  /** Closes the terminal, keeping what the program has written so far. The kernel sends SIGHUP. */
  hangUp(): void {
    this.#hungUp = true;
    this.host.save();
    if (!this.#process) return;
    this.#pumps.drain();
    this.#pumps.close();
    this.#progress();
  }

  release(): void {
    this.#process?.tree.release?.();
  }

  #watchDeadline(): void {
    const { beganAt, timeoutMs } = this.options;
    if (timeoutMs === undefined || !isActive(this.#life.status)) return;
    const leftMs = Math.max(Math.ceil(beganAt + timeoutMs - monotonicMs()), 0);
    this.#deadline = setTimeout(this.stop.bind(this, "timeout", undefined), leftMs);
  }

  #onPrepared(command: string, tree: Tree): void {
    this.host.record.command ||= command;
    this.#treeName = tree.name;
    this.host.save();
  }

  #resumeLaunch(stdio: Stdio, tree: Tree): void {
    this.#abortLaunch = resumeLaunch(this.host.slot, { stdio, tree }, this.#onLaunched.bind(this));
    if (this.#pendingGraceMs !== undefined) this.#giveUpLaunch(this.#life.cause);
    this.#watchDeadline();
  }

  #giveUpLaunch(cause: StopCauseName | undefined): void {
    // A short deadline must not fail a healthy start: the program is stopped as soon as it runs.
    this.#abortLaunch?.(cause === "timeout" ? HUNG_LAUNCH_MS : 0);
  }

  #onLaunched(outcome: Launched | Fault): void {
    const { record, output } = this.host;
    const graceMs = this.#pendingGraceMs;
    this.#abortLaunch = undefined;
    if (outcome instanceof Fault) {
      const { code, message, facts } = stoppedEarly(this.#life.cause) ?? outcome;
      record.failure = { code, message, facts: { ...facts, executionId: record.id, started: "no" } };
      this.#pendingGraceMs = undefined;
      output.abandon();
      this.#apply({ kind: "startFailed" });
      return;
    }
    const { input } = outcome.stdio;
    record.pid = outcome.pid;
    this.#inputPipe = input && readlinkSync(`/proc/self/fd/${input.fd}`);
    this.#connect(outcome);
    this.#apply({ kind: "started" }, false);
    this.#pendingGraceMs = undefined;
    if (graceMs !== undefined) this.#beginStop(outcome.tree, stopAfter(graceMs));
    this.#beginPumping(outcome);
    this.#progress();
  }

  #connect(process: Launched): void {
    const { host, budget, transfers } = this;
    this.#process = process;
    if (host.record.outputLeftOpen) this.#openLaterOutput();
    const sink = host.later ?? host.output;
    const onProgress = (): void => this.#progress();
    this.#pumps.use(
      process.stdio.outputs.map(([name, end]) => new Pump(end, name, sink, budget, transfers, onProgress)),
    );
  }

  #beginPumping({ pid, stdio }: Launched): void {
    const { record, input } = this.host;
    if (!this.#collected) keeper().programs.watch(pid, this.options.beganAt, () => this.#collectExit("as reported"));
    this.resume();
    const sink = stdio.inputSink(this.transfers);
    // What was asked for while the launch was under way, or just as the last serving process died.
    if (record.terminal) this.resize(record.terminal);
    if (sink) input?.connect(sink);
    if (this.#hungUp) this.hangUp();
  }

  #goOn(process: Launched, stop: StopState | undefined): void {
    const { exited, outputEnded } = this.#life.state;
    if (stop) this.#beginStop(process.tree, stop);
    // They had been closed, and the keeper was not yet told.
    if (outputEnded && !this.host.later) this.#pumps.close();
    this.#beginPumping(process);
    this.#collectExit("as reported");
    if (exited && !outputEnded) this.#lingerIfHeldOpen(process);
    if (!isActive(this.#life.status)) this.#markSurvivors();
    this.#watchDeadline();
    this.#progress();
  }

  #beginStop(tree: Tree, state: StopState): void {
    this.#stop = new Stop(tree, state, (report) => this.#onStopped(report));
    this.host.save();
    this.#stop.begin();
    this.host.unsaved = true;
    this.host.changed();
  }

  #collectExit(how: "ask" | "as reported"): void {
    const process = this.#process;
    if (!process || this.#collected) return;
    const { programs } = keeper();
    if (how === "ask") programs.collect(process.pid);
    const ending = programs.endingOf(process.pid);
    if (!ending) return;
    this.#collected = true;
    process.stdio.terminal?.slave?.close();
    const measured = process.tree.leaderEnded(ending.hasOrphans);
    this.#pumps.drainThen(() => {
      this.#publishExit(process, ending, measured);
      programs.forget(process.pid);
    });
  }

  #publishExit(
    process: Launched,
    { status, userCpuMs, systemCpuMs, atMs }: ProgramEnding,
    { outOfMemory = false, ...measured }: ReturnType<Tree["leaderEnded"]>,
  ): void {
    const { record, output } = this.host;
    record.exit = status;
    record.exitCursor ??= output.end;
    this.host.onExit();
    record.usage = { userCpuMs, systemCpuMs, wallMs: atMs - this.options.beganAt, ...measured };
    const succeeded = status.kind === "exited" && status.code === 0;
    // First: if the output has ended already, the exit alone would make the status final.
    if (!this.#pumps.anyOpen) this.#stopLeftoversIfAsked();
    if (!this.#pumps.anyOpen) this.#endedAt = Date.now() - Math.max(Math.floor(monotonicMs() - atMs), 0);
    this.#apply({ kind: "exited", outOfMemory: outOfMemory && !succeeded }, false);
    this.#lingerIfHeldOpen(process);
    this.#progress();
  }

  #stopLeftoversIfAsked(): void {
    if (this.options.afterExit === "kill" && this.hasSurvivors && !this.#stop) this.stop(undefined);
  }

  #lingerIfHeldOpen({ tree, pid, stdio }: Launched): void {
    if (!this.#pumps.anyOpen || this.options.afterExit === "follow" || this.#stop) return;
    const { record, output } = this.host;
    const host: LingerHost = {
      tree,
      group: pid,
      hasTerminal: stdio.terminal !== undefined,
      ownInput: this.#inputPipe,
      outputBytes: () => output.end,
      heldBack: () => this.#pumps.anyPaused,
      onFilter: () => {
        this.#apply({ kind: "filterFound" }, false);
        if (this.#overdue) this.stop("timeout");
      },
      onOver: ({ left, unfinished }) => {
        if (left) record.filterLeftRunning = true;
        if (unfinished) record.outputIncomplete = true;
        this.#stopLeftoversIfAsked();
        // A stop keeps all that is written until the tree is gone.
        if (!this.#stop) this.#pumps.drainThen(() => this.#endOutput());
        this.host.changed();
      },
    };
    this.#linger = new Linger(host, this.options.afterExit === "kill" ? BEFORE_KILL_MS : undefined);
  }

  /** Output came or ended, or processes went. */
  #progress(): void {
    const { record, output, input, later } = this.host;
    this.#checkOverflow();
    // A stream's owner makes room by acknowledging. Nobody tells an Exec of it.
    if (output.kind === "captured" && this.#pumps.anyPaused) this.#pumps.retryForMemory();
    const allClosed = this.#process !== undefined && !this.#pumps.anyOpen;
    if (allClosed && record.terminal) input?.close();
    if (allClosed && !this.#life.state.outputEnded && record.exit) this.#stopLeftoversIfAsked();
    if (allClosed) this.#endOutput();
    if (allClosed) later?.seal();
    if (record.exit && !this.#process?.tree.populated) this.#stop?.check();
    this.host.changed();
  }

  #checkOverflow(): void {
    const { output } = this.host;
    if (output.kind === "captured" && output.overflowed && !this.#life.cause && !this.#life.state.outputEnded)
      this.stop("output_limit");
  }

  /** The pipes must have been drained. */
  #endOutput(): void {
    if (this.#life.state.outputEnded) return;
    this.#checkOverflow();
    this.#linger?.cancel();
    this.#linger = undefined;
    for (const pump of this.#pumps.open) pump.redirect(this.#openLaterOutput());
    this.#apply({ kind: "outputEnded" }, false);
  }

  #openLaterOutput(): LaterOutput {
    const { host } = this;
    host.record.outputLeftOpen = true;
    host.later ??= new LaterOutput(this.budget, host.slot, host.output.end, this.options.laterRetainBytes);
    return host.later;
  }

  #onStopped({ killed, survivors }: StopReport): void {
    const { record } = this.host;
    record.killed = [...(record.killed ?? []), ...killed].slice(0, MAX_LISTED);
    record.survivors = survivors;
    this.#pumps.drainThen(() => {
      this.#endOutput();
      this.#pumps.close();
      this.host.later?.seal();
      this.#stop = undefined;
      this.#apply({ kind: "stopEnded" });
    });
  }

  /** Saving is most of what a short command pays for a takeover, so what the kernel still shows is not saved. */
  #canBeWorkedOut({ kind }: LifeEvent): boolean {
    if (kind === "started") return this.host.output.kind === "captured" && this.#inputPipe === undefined;
    return kind === "outputEnded" && !this.host.later && isActive(this.#life.status);
  }

  #markSurvivors(): void {
    if (this.hasSurvivors) this.#process?.tree.outlives?.(this.host.record.id);
  }

  #apply(event: LifeEvent, announce = true): void {
    const { record, output, input } = this.host;
    const wasActive = isActive(record.status);
    this.#life.apply(event);
    if (!this.#canBeWorkedOut(event)) this.host.unsaved = true;
    record.status = this.#life.status;
    record.cause = this.#life.cause;
    if (wasActive && !isActive(record.status)) {
      record.finishedAt = (this.#life.state.stopping ? undefined : this.#endedAt) ?? Date.now();
      clearTimeout(this.#deadline);
      this.#deadline = undefined;
      if (this.options.scriptPath) removeScript(this.options.scriptPath);
      this.#markSurvivors();
      output.seal();
      input?.close();
    }
    if (announce) this.host.changed();
  }
}

function stoppedEarly(cause: StopCauseName | undefined): Fault | undefined {
  if (cause === undefined) return undefined;
  const code = cause === "timeout" || cause === "expiry" ? "TIMED_OUT" : "ABORTED";
  return new Fault(code, `the execution was stopped (${cause}) before its program started`);
}
