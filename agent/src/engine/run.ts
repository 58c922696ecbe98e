// The life of one program, from its launch until the last of its processes is gone.
import { readlinkSync } from "node:fs";
import { type Ending, reap, resizePty } from "@guestwire/linux";
import { isActive, type StopCauseName } from "@guestwire/protocol";
import { Fault } from "../fault.ts";
import type { Budget } from "./budget.ts";
import type { Input } from "./input.ts";
import { type AfterExit, Lifecycle, type LifeEvent } from "./lifecycle.ts";
import { Linger, type LingerHost } from "./linger.ts";
import { LaterOutput } from "./output/later.ts";
import type { Output } from "./output/output.ts";
import { canAffordDrain, Pump } from "./output/pump.ts";
import type { ExecutionRecord, TerminalSize } from "./record.ts";
import { type Launched, type LaunchOptions, launch } from "./start/launch.ts";
import { removeScript } from "./start/script.ts";
import { signalChild, signalGroup, signalTree } from "./tree/signal.ts";
import { MAX_LISTED, Stop, type StopReport } from "./tree/stop.ts";
import type { Tree } from "./tree/tree.ts";

/** Under KILL, a filter that was started just before the exit gets this long to take up its input. */
const BEFORE_KILL_MS = 50;
/** How often to ask again for memory that the budget did not have. */
const MEMORY_RETRY_MS = 25;
/** How long past its deadline a launch may take before it counts as hung. */
const HUNG_LAUNCH_MS = 2000;

export type SignalScope = "process" | "group" | "tree";

export interface RunOptions {
  afterExit: AfterExit;
  timeoutMs: number | undefined;
  killGraceMs: number;
  /** How much is kept of what children print after the output has ended. */
  laterRetainBytes: number;
}

/** What a run writes to and reports to. */
export interface RunHost {
  readonly record: ExecutionRecord;
  readonly output: Output;
  later: LaterOutput | undefined;
  readonly input: Input | undefined;
  changed(): void;
}

export class Run {
  readonly #life: Lifecycle;
  readonly #began = performance.now();
  readonly #scriptPath: string | undefined;
  #abortLaunch: ((afterMs: number) => void) | undefined;
  #process: Launched | undefined;
  #pumps: Pump[] = [];
  #outputEnded = false;
  #hungUp = false;
  #deadline: NodeJS.Timeout | undefined;
  #overdue = false;
  #linger: Linger | undefined;
  #inputPipe: string | undefined;
  /** The steps that wait, in order, for the memory to take in what the pipes hold. */
  readonly #afterDraining: (() => void)[] = [];
  #memoryRetry: NodeJS.Timeout | undefined;
  #stop: Stop | undefined;
  /** The grace of a stop that was asked for during the launch. */
  #pendingGraceMs: number | undefined;

  constructor(
    private readonly host: RunHost,
    private readonly budget: Budget,
    private readonly options: RunOptions,
    launching: Omit<LaunchOptions, "onTreeEmpty">,
  ) {
    this.#life = new Lifecycle(options.afterExit);
    this.#scriptPath = launching.scriptPath;
    this.#abortLaunch = launch({ ...launching, onTreeEmpty: this.#progress.bind(this) }, this.#onLaunched.bind(this));
    if (options.timeoutMs !== undefined)
      this.#deadline = setTimeout(this.stop.bind(this, "timeout", undefined), options.timeoutMs);
  }

  get stopping(): boolean {
    return this.#stop !== undefined || this.#pendingGraceMs !== undefined;
  }

  /** A process that escaped its tree still shows by the pipe that it holds. */
  get hasSurvivors(): boolean {
    if (!this.#process || (!this.host.record.exit && isActive(this.#life.status))) return false;
    return this.#process.tree.populated || this.#pumps.some((pump) => pump.open);
  }

  /** The log may have room again. */
  resume(): void {
    for (const pump of this.#pumps) pump.resume();
  }

  signal(signal: number, scope: SignalScope): boolean {
    if (!this.#process) return false;
    this.#collectExit();
    const { tree, pid } = this.#process;
    switch (scope) {
      case "process":
        return tree.leader !== undefined && signalChild(tree.leader, signal);
      case "group":
        return signalGroup(tree, pid, signal);
      case "tree":
        return signalTree(tree, signal);
    }
  }

  /** With no cause it only clears up after the program. */
  stop(cause: StopCauseName | undefined, graceMs = this.options.killGraceMs): void {
    // The program may have ended by itself a moment ago, and that is then the true ending.
    this.#collectExit();
    const ended = this.#process?.pidfd.closed && !this.#life.childrenCount;
    this.#overdue ||= cause === "timeout";
    if (cause === "timeout" && (ended || !isActive(this.#life.status))) return;
    if (!isActive(this.#life.status) && !this.hasSurvivors) return;
    this.#linger?.cancel();
    if (this.#abortLaunch) {
      this.#pendingGraceMs = Math.min(graceMs, this.#pendingGraceMs ?? Infinity);
      // A short deadline must not fail a healthy start: the program is stopped as soon as it runs.
      this.#abortLaunch(cause === "timeout" ? HUNG_LAUNCH_MS : 0);
    } else if (this.#stop) {
      this.#stop.hasten(graceMs);
    } else if (this.#process) {
      this.#stop = new Stop(this.#process.tree, graceMs, (report) => this.#onStopped(report));
    }
    this.#apply({ kind: "stopBegan", cause });
  }

  resize(size: TerminalSize): void {
    const master = this.#process?.stdio.terminal?.master;
    if (master?.closed || !isActive(this.#life.status)) return;
    if (master) resizePty(master, size.cols, size.rows);
    this.host.record.terminal = size;
  }

  /** Closes the terminal, keeping what the program has written so far. The kernel sends SIGHUP. */
  hangUp(): void {
    this.#hungUp = true;
    if (!this.#process) return;
    for (const pump of this.#pumps) pump.drain();
    for (const pump of this.#pumps) pump.close();
    this.#progress();
  }

  release(): void {
    this.#process?.tree.release?.();
  }

  #onLaunched(outcome: Launched | Fault): void {
    const { record, input, output } = this.host;
    const graceMs = this.#pendingGraceMs;
    this.#abortLaunch = undefined;
    this.#pendingGraceMs = undefined;
    if (outcome instanceof Fault) {
      const { code, message, facts } = stoppedEarly(this.#life.cause) ?? outcome;
      record.failure = { code, message, facts: { ...facts, executionId: record.id, started: "no" } };
      output.abandon();
      this.#apply({ kind: "startFailed" });
      return;
    }
    const { stdio, pidfd } = outcome;
    this.#process = outcome;
    record.pid = outcome.pid;
    record.command ||= outcome.command;
    this.#inputPipe = stdio.input && readlinkSync(`/proc/self/fd/${stdio.input.fd}`);
    this.#pumps = stdio.outputs.map(
      ([stream, source]) => new Pump(source, stream, output, this.budget, () => this.#progress()),
    );
    this.resume();
    pidfd.whenReadable(() => this.#collectExit());
    this.#apply({ kind: "started" }, false);
    const sink = stdio.inputSink();
    // What was asked for while the launch was under way.
    if (record.terminal) this.resize(record.terminal);
    if (sink) input?.connect(sink);
    if (this.#hungUp) this.hangUp();
    if (graceMs !== undefined) this.#stop = new Stop(outcome.tree, graceMs, (report) => this.#onStopped(report));
    this.host.changed();
  }

  #collectExit(): void {
    const process = this.#process;
    const ending = process && !process.pidfd.closed ? reap(process.pidfd) : undefined;
    if (!process || !ending) return;
    const wallMs = performance.now() - this.#began;
    process.pidfd.close();
    process.stdio.terminal?.slave.close();
    const measured = process.tree.leaderEnded();
    this.#drainThen(() => this.#publishExit(process, ending, { wallMs, ...measured }));
  }

  #publishExit(
    process: Launched,
    { status, ...cpu }: Ending,
    { outOfMemory = false, ...measured }: { wallMs: number } & ReturnType<Tree["leaderEnded"]>,
  ): void {
    const { record, output } = this.host;
    record.exit = status;
    record.exitCursor = output.end;
    record.usage = { ...cpu, ...measured };
    const succeeded = status.kind === "exited" && status.code === 0;
    const { afterExit } = this.options;
    const heldOpen = this.#pumps.some((pump) => pump.open);
    // First: if the output has ended already, the exit alone would make the status final.
    if (!heldOpen) this.#stopLeftoversIfAsked();
    this.#apply({ kind: "exited", outOfMemory: outOfMemory && !succeeded }, false);
    if (heldOpen && afterExit !== "follow" && !this.#stop) this.#lingerFor(process);
    this.#progress();
  }

  #stopLeftoversIfAsked(): void {
    if (this.options.afterExit === "kill" && this.hasSurvivors && !this.#stop) this.stop(undefined);
  }

  #lingerFor({ tree, pid, stdio }: Launched): void {
    const { record, output } = this.host;
    const host: LingerHost = {
      tree,
      group: pid,
      hasTerminal: stdio.terminal !== undefined,
      ownInput: this.#inputPipe,
      outputBytes: () => output.end,
      heldBack: () => this.#pumps.some((pump) => pump.paused),
      onFilter: () => {
        this.#apply({ kind: "filterFound" }, false);
        if (this.#overdue) this.stop("timeout");
      },
      onOver: ({ left, unfinished }) => {
        if (left) record.filterLeftRunning = true;
        if (unfinished) record.outputIncomplete = true;
        this.#stopLeftoversIfAsked();
        // A stop keeps all that is written until the tree is gone.
        if (!this.#stop) this.#drainThen(() => this.#endOutput());
        this.host.changed();
      },
    };
    this.#linger = new Linger(host, this.options.afterExit === "kill" ? BEFORE_KILL_MS : undefined);
  }

  /** Takes in what the pipes hold, and then goes on with `step`: at once, unless the budget is overdrawn. */
  #drainThen(step: () => void): void {
    this.#afterDraining.push(step);
    if (this.#afterDraining.length === 1) this.#drain();
  }

  #drain(): void {
    while (this.#afterDraining.length > 0) {
      if (!canAffordDrain(this.#pumps, this.budget)) {
        this.#retryForMemory();
        return;
      }
      for (const pump of this.#pumps) pump.drain();
      this.#afterDraining.shift()?.();
    }
  }

  #retryForMemory(): void {
    this.#memoryRetry ??= setTimeout(() => {
      this.#memoryRetry = undefined;
      this.resume();
      this.#drain();
      this.host.changed();
    }, MEMORY_RETRY_MS);
  }

  /** Output came or ended, or processes went. */
  #progress(): void {
    const { record, output, input, later } = this.host;
    this.#checkOverflow();
    // A stream's owner makes room by acknowledging. Nobody tells an Exec of it.
    if (output.kind === "captured" && this.#pumps.some((pump) => pump.paused)) this.#retryForMemory();
    const allClosed = this.#process !== undefined && !this.#pumps.some((pump) => pump.open);
    if (allClosed && this.#process?.stdio.terminal) input?.close();
    if (allClosed && !this.#outputEnded && record.exit) this.#stopLeftoversIfAsked();
    if (allClosed) this.#endOutput();
    if (allClosed) later?.seal();
    // Thousands of finished runs are kept, so each lets go of what it can.
    if (allClosed) this.#pumps = [];
    if (record.exit && !this.#process?.tree.populated) this.#stop?.check();
    this.host.changed();
  }

  #checkOverflow(): void {
    const { output } = this.host;
    if (output.kind === "captured" && output.overflowed && !this.#life.cause && !this.#outputEnded)
      this.stop("output_limit");
  }

  /** The pipes must have been drained. */
  #endOutput(): void {
    if (this.#outputEnded) return;
    this.#checkOverflow();
    this.#outputEnded = true;
    this.#linger?.cancel();
    this.#linger = undefined;
    const { host } = this;
    for (const pump of this.#pumps.filter(({ open }) => open)) {
      host.record.outputLeftOpen = true;
      host.later ??= new LaterOutput(this.budget, host.output.end, this.options.laterRetainBytes);
      pump.redirect(host.later);
    }
    this.#apply({ kind: "outputEnded" }, false);
  }

  #onStopped({ killed, survivors }: StopReport): void {
    const { record } = this.host;
    record.killed = [...(record.killed ?? []), ...killed].slice(0, MAX_LISTED);
    record.survivors = survivors;
    this.#drainThen(() => {
      this.#endOutput();
      for (const pump of this.#pumps) pump.close();
      this.host.later?.seal();
      this.#stop = undefined;
      this.#apply({ kind: "stopEnded" });
    });
  }

  #apply(event: LifeEvent, announce = true): void {
    const { record, output, input } = this.host;
    const wasActive = isActive(record.status);
    this.#life.apply(event);
    record.status = this.#life.status;
    record.cause = this.#life.cause;
    if (wasActive && !isActive(record.status)) {
      record.finishedAt = Date.now();
      clearTimeout(this.#deadline);
      this.#deadline = undefined;
      if (this.#scriptPath) removeScript(this.#scriptPath);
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
