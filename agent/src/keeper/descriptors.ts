// The keeper holds a copy of every descriptor that must stay open when the serving process dies. Each copy is filed
// under a numeric key, by which the next serving process claims it.
import { Descriptor } from "@guestwire/linux";
import { CHANGE } from "./gen/protocol.ts";
import type { Link } from "./link.ts";

/** The keys under which the keeper holds descriptors. They are part of the format that SHARED_FORMAT versions. */
export const KEY = {
  memory: 0,
  stagingRead: 1,
  stagingWrite: 2,
  /**
   * The key of a listening socket. The agent's own listeners have the first indexes. The listeners of reverse tunnels
   * take free ones after those, and each saves its key.
   */
  listener: (index: number): number => 8 + index,
  /**
   * The key of the agent's end of one of a program's standard streams. `fd` is the program's number for it: 0, 1 or 2.
   */
  stdio: (slotIndex: number, fd: number): number => 256 + 3 * slotIndex + fd,
};
export const MAX_LISTENERS = 240;

export class HeldDescriptors {
  /** The descriptors that the keeper sent when this process connected, by key, until they are claimed. */
  readonly #inherited = new Map<number, number>();

  constructor(private readonly link: Link) {}

  /**
   * The descriptors are safe as soon as this returns, because a message that the keeper has yet to read keeps them open
   * too.
   */
  hold(entries: readonly (readonly [key: number, fd: number])[]): void {
    for (const [key] of entries) this.link.change(CHANGE.hold, key);
    this.link.flush(entries.map(([, fd]) => fd));
  }

  /**
   * Has the keeper close its copy. Use "now" for a program's input or a terminal: while the keeper's copy is open, the
   * program sees no end of file and no hang-up.
   */
  drop(key: number, when: "now" | "soon"): void {
    this.link.change(CHANGE.drop, key);
    if (when === "soon") return;
    this.link.flush();
    this.link.wake();
  }

  /** Takes the descriptor that the previous serving process left under this key. The keeper keeps its own copy. */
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
