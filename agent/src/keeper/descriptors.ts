// The descriptors of which the keeper holds a copy, so that they stay open when the serving process dies.
import { Descriptor } from "@guestwire/linux";
import { CHANGE } from "./gen/protocol.ts";
import type { Link } from "./link.ts";

/** What each key stands for. It is a part of SHARED_FORMAT. */
export const KEY = {
  memory: 0,
  stagingRead: 1,
  stagingWrite: 2,
  /** The agent's own addresses come first. Reverse tunnels have the rest, and store which. */
  listener: (index: number): number => 8 + index,
  /** `fd` is 0, 1 or 2, as the program knows it. */
  stdio: (slotIndex: number, fd: number): number => 256 + 3 * slotIndex + fd,
};
export const MAX_LISTENERS = 240;

export class HeldDescriptors {
  /** What the keeper has handed over, until it is claimed. */
  readonly #inherited = new Map<number, number>();

  constructor(private readonly link: Link) {}

  /** When this returns, the descriptors are safe: a message that is on its way keeps them open too. */
  hold(entries: readonly (readonly [key: number, fd: number])[]): void {
    for (const [key] of entries) this.link.change(CHANGE.hold, key);
    this.link.flush(entries.map(([, fd]) => fd));
  }

  /** The keeper's copy holds back the end of a program's input, and a terminal's hang-up. Those must go `now`. */
  drop(key: number, when: "now" | "soon"): void {
    this.link.change(CHANGE.drop, key);
    if (when === "soon") return;
    this.link.flush();
    this.link.wake();
  }

  /** What the last serving process had under this key. The keeper goes on holding it. */
  claim(key: number): number | undefined {
    const fd = this.#inherited.get(key);
    this.#inherited.delete(key);
    return fd;
  }

  dropUnclaimed(): void {
    for (const [key, fd] of this.#inherited) {
      new Descriptor(fd).close();
      this.drop(key, "soon");
    }
    this.#inherited.clear();
  }

  noteHeld(keys: Float64Array, fds: readonly number[]): void {
    for (const [index, fd] of fds.entries()) this.#inherited.set(keys[index] as number, fd);
  }
}
