// What is kept of a terminal's screen in the shared memory. It is a part of SHARED_FORMAT.

import type { TerminalSize } from "../../emulator/terminal-size.ts";
import type { Slot } from "../../memory/slots.ts";
import type { SharedValues } from "../../memory/values.ts";
import { KEYS } from "../saved-execution.ts";

/** A program that is resized more often between two checkpoints loses the sizes in between. */
const MAX_SIZES = 256;

export interface SizeFrom extends TerminalSize {
  cursor: number;
}

/** Written to a fresh terminal of this size, `drawing` stands for the log before `cursor`. It is Latin-1 text. */
export interface Checkpoint extends SizeFrom {
  drawing: string;
}

/** An agent without screens, which an upgrade can bring, leaves these values to the next execution in the slot. */
interface Stored<T> {
  serial: number;
  value: T;
}

export class SavedScreen {
  /** The checkpoint's cursor. */
  cursor: number;
  /** The sizes that the terminal has had since, oldest first. It is empty until the first resize. */
  sizes: SizeFrom[];

  constructor(
    private readonly values: SharedValues,
    private readonly slot: Slot,
  ) {
    this.cursor = this.checkpoint?.cursor ?? 0;
    this.sizes = this.#get<SizeFrom[]>(KEYS.sizes) ?? [];
  }

  get checkpoint(): Checkpoint | undefined {
    return this.#get(KEYS.screen);
  }

  saveCheckpoint(checkpoint: Checkpoint): void {
    this.#set(KEYS.screen, checkpoint);
    this.cursor = checkpoint.cursor;
    this.#saveSizes(this.sizes.filter(({ cursor }) => cursor >= checkpoint.cursor));
  }

  noteResize(before: TerminalSize, after: SizeFrom): void {
    const earlier = this.sizes.length > 0 ? this.sizes : [{ ...before, cursor: this.cursor }];
    this.#saveSizes([...earlier.filter(({ cursor }) => cursor < after.cursor).slice(0, MAX_SIZES - 1), after]);
  }

  deleteCheckpoint(): void {
    this.values.delete(KEYS.screen(this.slot.index));
    this.cursor = 0;
  }

  discard(): void {
    this.deleteCheckpoint();
    this.values.delete(KEYS.sizes(this.slot.index));
  }

  #saveSizes(sizes: SizeFrom[]): void {
    if (sizes.length + this.sizes.length > 0) this.#set(KEYS.sizes, sizes);
    this.sizes = sizes;
  }

  #get<T>(key: (slotIndex: number) => string): T | undefined {
    const stored = this.values.get<Stored<T>>(key(this.slot.index));
    return stored?.serial === this.slot.serial ? stored.value : undefined;
  }

  #set<T>(key: (slotIndex: number) => string, value: T): void {
    this.values.set(key(this.slot.index), { serial: this.slot.serial, value } satisfies Stored<T>);
  }
}
