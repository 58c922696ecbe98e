import { checked, native } from "./native.ts";

const READABLE = 1;
const WRITABLE = 2;
const HUNG_UP = 4;
const [EIO, EAGAIN, EPIPE] = [-5, -11, -32];
const NO_OFFSET = new Uint32Array();

/** What `read` and `write` return when they would block. */
export const WOULD_BLOCK = -1;

let watched: Map<number, Descriptor> | undefined;

/** An owned file descriptor that the event loop can watch. Watching is level-triggered. */
export class Descriptor {
  onClose: (() => void) | undefined;
  #fd: number;
  /**
   * The events being watched. It is undefined until the descriptor is registered with libuv, which makes it
   * non-blocking.
   */
  #events: number | undefined;
  #onReadable: (() => void) | undefined;
  #onWritable: (() => void) | undefined;
  #readEvent = READABLE;

  constructor(fd: number) {
    this.#fd = fd;
  }

  /** -1 once closed. */
  get fd(): number {
    return this.#fd;
  }

  get closed(): boolean {
    return this.#fd < 0;
  }

  whenReadable(handler: (() => void) | undefined): void {
    this.#onReadable = handler;
    this.#readEvent = READABLE;
    this.#watch();
  }

  /**
   * Replaces the `whenReadable` handler with one that runs when the last writer has closed, even if data is left to
   * read.
   */
  whenHungUp(handler: () => void): void {
    this.#onReadable = handler;
    this.#readEvent = HUNG_UP;
    this.#watch();
  }

  whenWritable(handler: (() => void) | undefined): void {
    this.#onWritable = handler;
    this.#watch();
  }

  /**
   * Returns the number of bytes read, WOULD_BLOCK, or 0 at end of file. Any error counts as end of file, because a
   * terminal reports its end as EIO.
   */
  read(into: Uint8Array, offset: number, length: number): number {
    if (this.#events === undefined) this.#watch();
    return this.closed ? 0 : progress(native().read(this.#fd, into, offset, length));
  }

  /** Returns the number of bytes written, WOULD_BLOCK, or 0 if the reader has gone. `length` must not be 0. */
  write(from: Uint8Array, offset: number, length: number): number {
    if (this.#events === undefined) this.#watch();
    return this.closed ? 0 : progress(native().write(this.#fd, from, offset, length));
  }

  /**
   * Moves bytes with splice(2), which needs this descriptor or `to` to be a pipe. Returns what `read` or `write` would,
   * or undefined if the kernel cannot splice between these two. If `to` is a file, `offset` holds the low and high 32
   * bits of the position to write at, and the kernel advances it within the same system call.
   */
  spliceTo(to: Descriptor | number, length: number, offset: Uint32Array = NO_OFFSET): number | undefined {
    if (this.#events === undefined) this.#watch();
    if (typeof to !== "number" && to.#events === undefined) to.#watch();
    const fd = typeof to === "number" ? to : to.#fd;
    if (this.closed || fd < 0) return 0;
    const result = native().splice(this.#fd, fd, length, offset);
    return result >= 0 || result === EAGAIN || result === EIO || result === EPIPE ? progress(result) : undefined;
  }

  close(): void {
    if (this.closed) return;
    watched?.delete(this.#fd);
    native().close(this.#fd);
    this.#fd = -1;
    this.#onReadable = undefined;
    this.#onWritable = undefined;
    this.onClose?.();
  }

  #watch(): void {
    const events = (this.#onReadable ? this.#readEvent : 0) | (this.#onWritable ? WRITABLE : 0);
    if (this.closed || events === this.#events) return;
    if (!watched) {
      const all = new Map<number, Descriptor>();
      checked(
        "watch",
        native().onReady((fd, ready) => {
          const descriptor = all.get(fd);
          if (descriptor) descriptor.#ready(ready);
        }),
      );
      watched = all;
    }
    checked("watch", native().watch(this.#fd, events));
    watched.set(this.#fd, this);
    this.#events = events;
  }

  #ready(events: number): void {
    // A negative value reports an error, after which libuv has stopped watching. It has every bit set, so both handlers
    // run and find the error in their own read or write.
    if (events < 0) this.#events = 0;
    if (events & this.#readEvent) this.#onReadable?.();
    if (events & WRITABLE) this.#onWritable?.();
    if (events < 0) this.#watch();
  }
}

/**
 * Sets whether the descriptor stays open across an exec (it clears or sets FD_CLOEXEC). Programs started with `spawn`
 * get only their stdio in either case.
 */
export function setInherited(fd: number, inherited: boolean): void {
  native().setInherited(fd, inherited ? 1 : 0);
}

function progress(result: number): number {
  return result === EAGAIN ? WOULD_BLOCK : Math.max(result, 0);
}
