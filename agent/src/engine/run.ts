// The life of one program, from its launch until the last of its processes is gone.
import { reap, resizePty } from "@guestwire/linux";
import { isActive, type StopCauseName } from "@guestwire/protocol";
import { Fault } from "../fault.ts";
import type { Budget } from "./budget.ts";
import type { Input } from "./input.ts";
import { type AfterExit, Lifecycle, type LifeEvent } from "./lifecycle.ts";
import type { Output } from "./output/output.ts";
import { Pump } from "./output/pump.ts";
import type { ExecutionRecord, TerminalSize } from "./record.ts";
import { type Launched, type LaunchOptions, launch } from "./start/launch.ts";
import { displayText } from "./start/request.ts";
import { removeScript } from "./start/script.ts";
import { signalChild, signalGroup, signalTree } from "./tree/signal.ts";
import { MAX_LISTED, Stop, type StopReport } from "./tree/stop.ts";

/** How long children may go on writing after the program's exit, under LEAVE. */
const LINGER_MS = 250;
/** How long past its deadline a launch may take before it counts as hung. */
const HUNG_LAUNCH_MS = 2000;

export type SignalScope = "process" | "group" | "tree";

export interface RunOptions {
  afterExit: AfterExit;
  timeoutMs: number | undefined;
  killGraceMs: number;
}

/** What a run writes to and reports to. */
export interface RunHost {
  readonly record: ExecutionRecord;
  readonly output: Output;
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
  #linger: NodeJS.Timeout | undefined;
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
    const ended = this.host.record.exit && this.options.afterExit !== "follow";
    if (cause === "timeout" && (ended || !isActive(this.#life.status))) return;
    if (!isActive(this.#life.status) && !this.hasSurvivors) return;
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
    record.command = displayText(outcome.command);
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
    const { record, output } = this.host;
    const process = this.#process;
    const ending = process && !process.pidfd.closed ? reap(process.pidfd) : undefined;
    if (!process || !ending) return;
    process.pidfd.close();
    process.stdio.terminal?.slave.close();
    for (const pump of this.#pumps) pump.drain();

    const { status, ...cpu } = ending;
    const { outOfMemory = false, ...measured } = process.tree.leaderEnded();
    record.exit = status;
    record.exitCursor = output.end;
    record.usage = { wallMs: performance.now() - this.#began, ...cpu, ...measured };
    const succeeded = status.kind === "exited" && status.code === 0;
    const { afterExit } = this.options;
    // First: if the output has ended already, the exit alone would make the status final.
    if (afterExit === "kill" && this.hasSurvivors && !this.#stop) this.stop(undefined);
    this.#apply({ kind: "exited", outOfMemory: outOfMemory && !succeeded }, false);
    this.#progress();
    if (afterExit === "leave" && !this.#outputEnded) {
      this.#linger = setTimeout(() => {
        // A stop keeps all that is written until the tree is gone.
        if (!this.#stop) this.#endOutput();
        this.host.changed();
      }, LINGER_MS);
    }
  }

  /** Output came or ended, or processes went. */
  #progress(): void {
    this.#checkOverflow();
    const allClosed = !this.#pumps.some((pump) => pump.open);
    if (allClosed && this.#process?.stdio.terminal) this.host.input?.close();
    if (allClosed && this.#process && !this.#outputEnded) this.#endOutput();
    if (this.host.record.exit && !this.#process?.tree.populated) this.#stop?.check();
    this.host.changed();
  }

  #checkOverflow(): void {
    const { output } = this.host;
    if (output.kind === "captured" && output.overflowed && !this.#life.cause && !this.#outputEnded)
      this.stop("output_limit");
  }

  #endOutput(): void {
    if (this.#outputEnded) return;
    for (const pump of this.#pumps) pump.drain();
    this.#checkOverflow();
    this.#outputEnded = true;
    for (const pump of this.#pumps) {
      if (pump.open) this.host.record.outputLeftOpen = true;
      pump.drop();
    }
    this.#apply({ kind: "outputEnded" }, false);
  }

  #onStopped({ killed, survivors }: StopReport): void {
    const { record } = this.host;
    record.killed = [...(record.killed ?? []), ...killed].slice(0, MAX_LISTED);
    record.survivors = survivors;
    this.#endOutput();
    for (const pump of this.#pumps) pump.close();
    this.#stop = undefined;
    this.#apply({ kind: "stopEnded" });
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
      clearTimeout(this.#linger);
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
