// The checkpoint of a terminal's screen and its resizes since, as they are saved in the shared memory. They are a part
// of SHARED_FORMAT.

import type { TerminalSize } from "../../emulator/terminal-size.ts";
import type { Slot } from "../../memory/slots.ts";
import type { SharedValues } from "../../memory/values.ts";
import { KEYS } from "../saved-execution.ts";

/** The most resizes that are kept between two checkpoints. Past that, each new size replaces the newest. */
const MAX_SIZES = 256;

export interface SizeFrom extends TerminalSize {
  cursor: number;
}

/**
 * Writing `drawing` to a fresh terminal of this size has the same effect as writing the log up to `cursor`. It holds
 * one byte per character.
 */
export interface Checkpoint extends SizeFrom {
  drawing: string;
}

/**
 * A value carries its slot's serial number. An upgrade can switch to a release without screens, which would not delete
 * these values, and they must not be taken for those of the slot's next execution.
 */
interface Stored<T> {
  serial: number;
  value: T;
}

export class SavedScreen {
  /** The checkpoint's cursor. */
  cursor: number;
  /**
   * The sizes that the terminal has had since the checkpoint, oldest first. The list is empty until the first resize.
   */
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
