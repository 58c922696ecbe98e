import type { Emulator } from "../../emulator/emulator.ts";
import type { TerminalSize } from "../../emulator/terminal-size.ts";
import { loadLazyModule } from "../../lazy-modules.ts";
import type { Budget } from "../../memory/budget.ts";
import type { Checkpoint, SizeFrom } from "./checkpoint.ts";

/** For each budget, the end of the queue of replays that did not fit into it. */
const lastOverdraft = new WeakMap<Budget, Promise<unknown>>();

/** Restores a checkpoint in an emulator, and feeds it the output that followed, with each resize at its cursor. */
export class Replay {
  readonly emulator: Emulator;
  #cursor: number;
  #restored = false;

  constructor(
    private readonly from: Checkpoint,
    /** The log from the checkpoint's cursor on, as Latin-1 text. */
    private readonly output: string,
    private readonly sizes: SizeFrom[],
  ) {
    this.emulator = new (loadLazyModule("emulator").Emulator)(from);
    this.#cursor = from.cursor;
  }

  async advanceTo(cursor: number): Promise<void> {
    if (!this.#restored) await this.emulator.write(this.from.drawing);
    this.#restored = true;
    for (const size of this.sizes) {
      if (size.cursor < this.#cursor || size.cursor > cursor) continue;
      await this.#writeTo(size.cursor);
      this.emulator.resize(size);
    }
    await this.#writeTo(cursor);
  }

  async #writeTo(cursor: number): Promise<void> {
    await this.emulator.write(this.output.slice(this.#cursor - this.from.cursor, cursor - this.from.cursor));
    this.#cursor = cursor;
  }
}

/**
 * Charges the budget for a replay while `work` runs. A replay cannot wait for memory, because its checkpoint is what
 * lets the log free some. So replays that do not fit run anyway, but one at a time.
 */
export function withReplayMemory<T>(
  budget: Budget,
  { sizes, outputBytes }: { sizes: TerminalSize[]; outputBytes: number },
  work: () => Promise<T>,
): Promise<T> {
  const { Emulator } = loadLazyModule("emulator");
  // The cells are counted twice, because the old and new checkpoints together take about as much memory as they do.
  const bytes = 2 * Math.max(...sizes.map(Emulator.bytesFor)) + 2 * outputBytes;
  const charged = (): Promise<T> => {
    budget.add(bytes);
    return work().finally(() => budget.add(-bytes));
  };
  if (budget.hasFree(bytes, "result")) return charged();
  const result = (lastOverdraft.get(budget) ?? Promise.resolve()).then(charged);
  const ignore = (): void => {};
  lastOverdraft.set(budget, result.then(ignore, ignore));
  return result;
}
