// The state that the parts of a run share, and the one place where a lifecycle event changes the record's status.
import { isActive } from "@guestwire/protocol";
import type { Budget } from "../../memory/budget.ts";
import type { Slot } from "../../memory/slots.ts";
import type { Input } from "../input.ts";
import { LaterOutput } from "../output/later.ts";
import type { Output } from "../output/output.ts";
import { Pumps } from "../output/pumps.ts";
import type { ExecutionRecord } from "../record.ts";
import type { RunOptions, SavedRun } from "../saved-execution.ts";
import type { Screen } from "../screen/screen.ts";
import type { AbortLaunch, Launched } from "../start/launch.ts";
import { removeScript } from "../start/script.ts";
import type { FilterWait } from "./filter-wait.ts";
import { Lifecycle, type LifeEvent } from "./lifecycle.ts";

/** The parts of an execution that its run updates. */
export interface RunHost {
  readonly record: ExecutionRecord;
  readonly slot: Slot;
  readonly output: Output;
  later: LaterOutput | undefined;
  readonly input: Input | undefined;
  readonly screen?: Pick<Screen, "noteResize">;
  /** Set when the record or the run differs from its copy in the shared memory. The next `changed` then saves both. */
  unsaved: boolean;
  /** Called once the record has its exit, before any caller is told. After a takeover it may be called a second time. */
  onExit(): void;
  save(): void;
  changed(): void;
}

export class RunState {
  readonly life: Lifecycle;
  readonly pumps: Pumps;
  /** Set only while the launch is in progress. */
  abortLaunch: AbortLaunch | undefined;
  /** Set once the program has started. */
  process: Launched | undefined;
  /** The name that /proc shows for the program's stdin pipe. A child that has inherited this pipe is not a filter. */
  inputPipe: string | undefined;
  /** The keeper has reported the program's exit. The record gets the exit only once the pipes have been drained. */
  exitCollected: boolean;
  /** The wall-clock time of an exit that left no output open. It can lie in a period when no serving process ran. */
  endedAt: number | undefined;
  /** Set while the program has exited and its children still hold the output open. */
  filterWait: FilterWait | undefined;
  deadline: NodeJS.Timeout | undefined;

  constructor(
    readonly host: RunHost,
    readonly budget: Budget,
    readonly options: RunOptions,
    saved: SavedRun | undefined,
  ) {
    this.life = new Lifecycle(options.afterExit, saved?.life);
    this.pumps = new Pumps(budget, () => host.changed());
    this.exitCollected = saved?.life.exited ?? false;
    this.inputPipe = saved?.inputPipe;
  }

  get active(): boolean {
    return isActive(this.life.status);
  }

  /** An open pipe counts too, because it reveals a process that has escaped from the tree. */
  get hasSurvivors(): boolean {
    if (!this.process || (!this.host.record.exit && this.active)) return false;
    return this.process.tree.populated || this.pumps.anyOpen;
  }

  /** Updates the record's status. It tells no caller of the change: call `host.changed` when the whole step is done. */
  apply(event: LifeEvent): void {
    const { record } = this.host;
    const wasActive = isActive(record.status);
    this.life.apply(event);
    if (!this.#isRecoverable(event)) this.host.unsaved = true;
    record.status = this.life.status;
    record.cause = this.life.cause;
    if (wasActive && !this.active) this.#finish();
  }

  /** Marks the processes that outlive a finished execution as daemons, so that a later agent does not stop them. */
  markSurvivors(): void {
    if (this.hasSurvivors) this.process?.tree.markFinished?.(this.host.record.id);
  }

  openLaterOutput(): LaterOutput {
    const { host } = this;
    host.record.outputLeftOpen = true;
    host.later ??= new LaterOutput(this.budget, host.slot, host.output.end, this.options.laterRetainBytes);
    return host.later;
  }

  /**
   * Whether the next serving process could learn of this event from the kernel. Such an event is not saved, because
   * saving is most of what surviving a crash costs a short command.
   */
  #isRecoverable({ kind }: LifeEvent): boolean {
    if (kind === "started") return this.host.output.kind === "captured" && this.inputPipe === undefined;
    return kind === "outputEnded" && !this.host.later && this.active;
  }

  #finish(): void {
    const { record, output, input } = this.host;
    record.finishedAt = (this.life.state.stopping ? undefined : this.endedAt) ?? Date.now();
    clearTimeout(this.deadline);
    this.deadline = undefined;
    if (this.options.scriptPath) removeScript(this.options.scriptPath);
    this.markSurvivors();
    output.seal();
    input?.close();
  }
}
