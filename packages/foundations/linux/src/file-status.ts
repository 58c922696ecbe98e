// Typed views of the kernel's struct statx and struct statfs.
import { constants } from "node:fs";

const STATX_ATTR_MOUNT_ROOT = 0x2000;
/**
 * Many kernels take file times from a clock that advances in ticks. Two changes within this time may get the same time
 * stamp.
 */
const CLOCK_TICK_MS = 50;

export interface Time {
  seconds: bigint;
  nanos: number;
}

export function toMs({ seconds, nanos }: Time): number {
  return Number(seconds) * 1000 + nanos / 1e6;
}

/** A buffer for the kernel's struct statx, with a getter for each field. */
export class FileStatus {
  static readonly BYTES = 256;

  readonly #view: DataView;
  readonly #at: number;

  constructor(memory: ArrayBufferView = Buffer.allocUnsafe(FileStatus.BYTES), offset = 0) {
    const { buffer, byteOffset, byteLength } = memory;
    this.#view = memory instanceof DataView ? memory : new DataView(buffer, byteOffset, byteLength);
    this.#at = offset;
  }

  get bytes(): Buffer {
    const { buffer, byteOffset, byteLength } = this.#view;
    return Buffer.from(buffer, byteOffset + this.#at, Math.min(FileStatus.BYTES, byteLength - this.#at));
  }
  /** The STATX_ATTR bits: whether it is a mount point, compressed, left out of dumps, and so on. */
  get flags(): number {
    return this.#uint32(8);
  }
  get isMountPoint(): boolean {
    return (this.flags & STATX_ATTR_MOUNT_ROOT) !== 0;
  }
  get links(): number {
    return this.#uint32(16);
  }
  get uid(): number {
    return this.#uint32(20);
  }
  get gid(): number {
    return this.#uint32(24);
  }
  /** One of the S_IF constants. */
  get format(): number {
    return this.#uint32(28) & constants.S_IFMT;
  }
  get mode(): number {
    return this.#uint32(28) & 0o7777;
  }
  get inode(): bigint {
    return this.#view.getBigUint64(this.#at + 32, true);
  }
  get size(): bigint {
    return this.#int64(40);
  }
  get allocatedBytes(): bigint {
    return this.#int64(48) * 512n;
  }
  get changed(): Time {
    return { seconds: this.#int64(96), nanos: this.#uint32(104) };
  }
  get modified(): Time {
    return { seconds: this.#int64(112), nanos: this.#uint32(120) };
  }
  /** As "major:minor". */
  get device(): string {
    return `${this.#uint32(136)}:${this.#uint32(140)}`;
  }
  /** A key that is the same for all hard links of a file, and different for any other file. */
  get identity(): string {
    return `${this.device}-${this.inode}`;
  }
  /** The device that a device file stands for, as mknod takes it. */
  get deviceNumber(): number {
    const [major, minor] = [this.#uint32(128), this.#uint32(132)];
    return ((minor & 0xff) | (major << 8) | ((minor & ~0xff) << 12)) >>> 0;
  }

  /**
   * Whether the file's last change is old enough that any change from `nowMs` on will give it a different time stamp.
   */
  isSettled(nowMs: number): boolean {
    return Math.abs(nowMs - toMs(this.changed)) > CLOCK_TICK_MS;
  }

  #uint32(offset: number): number {
    return this.#view.getUint32(this.#at + offset, true);
  }
  #int64(offset: number): bigint {
    return this.#view.getBigInt64(this.#at + offset, true);
  }
}

/** A buffer for the kernel's struct statfs. */
export class FileSystemStatus {
  readonly words = new BigUint64Array(15);

  get magic(): number {
    return Number(this.#word(0));
  }
  get bytes(): { total: bigint; free: bigint; available: bigint } {
    const unit = this.#word(9) || this.#word(1);
    return { total: this.#word(2) * unit, free: this.#word(3) * unit, available: this.#word(4) * unit };
  }
  get inodes(): { total: bigint; free: bigint } {
    return { total: this.#word(5), free: this.#word(6) };
  }

  #word(index: number): bigint {
    return this.words[index] as bigint;
  }
}
