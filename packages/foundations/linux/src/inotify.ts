// A thin layer over inotify. The agent cannot use Node's fs.watch, which hides overflows of the kernel's event queue
// and always watches with the rights of the process.
import { constants } from "node:fs";
import { Descriptor } from "./descriptor.ts";
import { type ByteString, call, type FileCall, fileCall, makeCalls, O_CLOEXEC, text } from "./file-calls.ts";

/** The bits of an event's mask, as inotify(7) names them. */
export const IN = {
  MODIFY: 0x2,
  ATTRIB: 0x4,
  MOVED_FROM: 0x40,
  MOVED_TO: 0x80,
  CREATE: 0x100,
  DELETE: 0x200,
  DELETE_SELF: 0x400,
  MOVE_SELF: 0x800,
  UNMOUNT: 0x2000,
  Q_OVERFLOW: 0x4000,
  IGNORED: 0x8000,
  EXCL_UNLINK: 0x4000000,
  MASK_ADD: 0x20000000,
  ISDIR: 0x40000000,
} as const;

const EVENT_HEAD_BYTES = 16;
/** One read of this size returns at most 1,024 events that have a name. */
const READ_BYTES = 32 * 1024;
let buffer: Buffer | undefined;

export interface InotifyEvent {
  /** The watch descriptor: the kernel's number for the watched file or directory. */
  wd: number;
  mask: number;
  /**
   * The name of the entry in the watched directory. It is empty if the event is about the watched file or directory
   * itself.
   */
  name: ByteString;
}

/** One inotify instance. Its `FileCall`s are for `makeCalls`, so that they are made with a user's rights. */
export class Inotify {
  /**
   * The call's result is the descriptor to pass to the constructor. The instance and its watches count against the
   * limits of the user who makes the call.
   */
  static create(): FileCall {
    return call("inotify_init1", O_CLOEXEC | constants.O_NONBLOCK);
  }

  readonly #descriptor: Descriptor;

  constructor(fd: number) {
    this.#descriptor = new Descriptor(fd);
  }

  /**
   * The result is a watch descriptor, which is the same as before for a file that is watched already. The mask is added
   * to the old one, since the kernel can miss events while it replaces a mask.
   */
  add(path: ByteString, mask: number): FileCall {
    return call("inotify_add_watch", this.#descriptor.fd, text(path), mask | IN.MASK_ADD);
  }

  remove(wd: number): FileCall {
    return call("inotify_rm_watch", this.#descriptor.fd, wd);
  }

  whenReadable(handler: (() => void) | undefined): void {
    this.#descriptor.whenReadable(handler);
  }

  /** Returns some of the queued events, oldest first. The list is empty only if no event is queued. */
  read(): InotifyEvent[] {
    buffer ??= Buffer.allocUnsafeSlow(READ_BYTES);
    const length = this.#descriptor.read(buffer, 0, buffer.length);
    const events: InotifyEvent[] = [];
    for (let at = 0; at < length; ) {
      const nameAt = at + EVENT_HEAD_BYTES;
      const paddedBytes = buffer.readUInt32LE(at + 12);
      const name = paddedBytes === 0 ? "" : buffer.toString("latin1", nameAt, buffer.indexOf(0, nameAt));
      events.push({ wd: buffer.readInt32LE(at), mask: buffer.readUInt32LE(at + 4), name });
      at = nameAt + paddedBytes;
    }
    return events;
  }

  /**
   * Closing the last descriptor of an instance blocks until the kernel has freed every watch. So the descriptor is
   * duplicated, and the duplicate is closed last, on a worker thread.
   */
  async close(): Promise<void> {
    const [copy = -1] = await makeCalls([fileCall.duplicate(this.#descriptor.fd)], undefined, "stop");
    this.#descriptor.close();
    if (copy >= 0) await makeCalls([fileCall.close(copy)], undefined, "stop");
  }
}
