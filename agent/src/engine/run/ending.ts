// Takes a run from the program's exit to its final status.
//
// The status is final once the program has exited, its output has ended, and no stop is in progress. The steps are:
//
// 1. The keeper reports the exit. The pipes are drained before the record shows the exit, so that `exitCursor` lies after
//    everything that the program itself wrote.
// 2. If every pipe is closed, the output has ended. Otherwise a child holds it open, and the start's `after_exit` decides:
//    FOLLOW waits for the end of file, while LEAVE and KILL wait only for filters (see filter-wait.ts).
// 3. KILL then stops the children. LEAVE lets them run, and what they print from then on goes to the later output.
import { monotonicMs } from "../../clock.ts";
import { keeper } from "../../keeper/keeper.ts";
import type { ProgramEnding } from "../../keeper/programs.ts";
import type { SavedRun } from "../saved-execution.ts";
import type { Launched } from "../start/launch.ts";
import type { Tree } from "../tree/tree.ts";
import { FilterWait } from "./filter-wait.ts";
import type { RunState } from "./state.ts";
import { type EndingSteps, Stops } from "./stops.ts";

export class Ending implements EndingSteps {
  readonly stops: Stops;

  constructor(
    private readonly run: RunState,
    saved: SavedRun | undefined,
  ) {
    this.stops = new Stops(run, this, saved);
  }

  pollExit(): void {
    const { process, exitCollected } = this.run;
    if (process && !exitCollected) keeper().programs.collect(process.pid);
    this.collectExit();
  }

  /** Handles the program's exit, if the keeper has reported it already. */
  collectExit(): void {
    const { run } = this;
    const { process } = run;
    if (!process || run.exitCollected) return;
    const { programs } = keeper();
    const ending = programs.endingOf(process.pid);
    if (!ending) return;
    run.exitCollected = true;
    process.stdio.terminal?.slave?.close();
    const measured = process.tree.leaderEnded(ending.hasOrphans);
    run.pumps.drainThen(() => {
      this.#recordExit(process, ending, measured);
      programs.forget(process.pid);
    });
  }

  /** Takes whichever steps have become due. Call it when output has arrived or ended, or when processes have gone. */
  advance(): void {
    const { run } = this;
    const { record, output, input, later } = run.host;
    this.#stopIfOverflowed();
    // A stream resumes when its owner acknowledges output. An Exec has no such event, so it has to poll for memory.
    if (output.kind === "captured" && run.pumps.anyPaused) run.pumps.retryForMemory();
    if (run.process && !run.pumps.anyOpen) {
      if (record.terminal) input?.close();
      if (!run.life.state.outputEnded && record.exit) this.stops.stopLeftoversIfAsked();
      this.endOutput();
      later?.seal();
    }
    if (record.exit && !run.process?.tree.populated) this.stops.onTreeEmpty();
    run.host.changed();
  }

  /** For a program that has exited: begins to wait for filters, if children still hold the output open. */
  waitForFilters({ tree, pid, stdio }: Launched): void {
    const { run, stops } = this;
    if (!run.pumps.anyOpen || run.options.afterExit === "follow" || stops.stopping) return;
    const { record, output } = run.host;
    run.filterWait = new FilterWait({
      tree,
      group: pid,
      hasTerminal: stdio.terminal !== undefined,
      ownInput: run.inputPipe,
      outputBytes: () => output.end,
      hasBackpressure: () => run.pumps.anyPaused,
      onFilter: () => {
        run.apply({ kind: "filterFound" });
        stops.onFilterFound();
      },
      onDone: ({ leftRunning, unreadInput }) => {
        if (leftRunning) record.filterLeftRunning = true;
        if (unreadInput) record.outputIncomplete = true;
        stops.stopLeftoversIfAsked();
        // A stop ends the output itself, after it has kept everything that the tree writes until it is gone.
        if (!stops.stopping) run.pumps.drainThen(() => this.endOutput());
        run.host.changed();
      },
    });
    if (run.options.afterExit === "kill" || stops.hasDeferred) run.filterWait.checkSoon();
  }

  endOutput(): void {
    const { run } = this;
    if (run.life.state.outputEnded) return;
    this.#stopIfOverflowed();
    run.filterWait?.cancel();
    run.filterWait = undefined;
    for (const pump of run.pumps.open) pump.redirect(run.openLaterOutput());
    run.apply({ kind: "outputEnded" });
  }

  #recordExit(
    process: Launched,
    { status, userCpuMs, systemCpuMs, atMs }: ProgramEnding,
    { outOfMemory = false, ...measured }: ReturnType<Tree["leaderEnded"]>,
  ): void {
    const { run } = this;
    const { record, output } = run.host;
    record.exit = status;
    record.exitCursor ??= output.end;
    run.host.onExit();
    record.usage = { userCpuMs, systemCpuMs, wallMs: atMs - run.options.beganAt, ...measured };
    if (!run.pumps.anyOpen) {
      // This must precede the "exited" event. With the output at its end, that event alone makes the status final.
      this.stops.stopLeftoversIfAsked();
      run.endedAt = Date.now() - Math.max(Math.floor(monotonicMs() - atMs), 0);
    }
    const succeeded = status.kind === "exited" && status.code === 0;
    run.apply({ kind: "exited", outOfMemory: outOfMemory && !succeeded });
    this.waitForFilters(process);
    this.advance();
  }

  #stopIfOverflowed(): void {
    const { host, life } = this.run;
    if (host.output.kind === "captured" && host.output.overflowed && !life.cause && !life.state.outputEnded)
      this.stops.request("output_limit");
  }
}
