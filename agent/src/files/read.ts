// Read and ReadStream.
//
// A read must return bytes from a single content of the file, although a program may be writing to it. A file that only
// grows is fine. To tell growth from a rewrite, the reader keeps a CRC-32 of all that it has returned. If the file's
// version has changed, it reads those bytes again and compares.
//
// A read that spans several calls carries that state in a checkpoint, which the caller passes back with the version.
import { crc32 } from "node:zlib";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { AT_FDCWD, FileStatus, FileSystemStatus, fileCall, READ_FLAGS, toMs } from "@guestwire/linux";
import {
  type FileInfo,
  MAX_READ_BYTES,
  type ReadRequest,
  type ReadResponse,
  type ReadResponseSchema,
} from "@guestwire/protocol";
import { Fault, invalid, quote } from "../fault.ts";
import { toText } from "./byte-strings.ts";
import { describe, requireRegular } from "./describe.ts";
import type { PathAccess } from "./path-access.ts";
import { mayHaveGrownFrom, untilWritesShow, versionOf } from "./versions.ts";

type Answer = MessageInitShape<typeof ReadResponseSchema>;
type Range = Pick<ReadRequest, "offset" | "length" | "version" | "checkpoint">;

/** The most data in an answer, unless the caller asks for more. gRPC clients refuse a message over 4 MiB by default. */
export const DEFAULT_ANSWER_BYTES = MAX_READ_BYTES - 64 * 1024;
/**
 * While a stream rereads what it has sent, it sends an empty message after each this many bytes, so that the caller
 * sees activity.
 */
const CHECKED_BYTES_PER_MESSAGE = 64 * 1024 * 1024;
const PIECE_BYTES = 512 * 1024;
/** The size of a piece when the file's size is unknown, or when memory is short. */
const SMALL_PIECE_BYTES = 64 * 1024;
/** The magic numbers of proc, sysfs, cgroup, cgroup2, debugfs, tracefs, securityfs and configfs, from linux/magic.h. */
const GENERATED = [0x9fa0, 0x62656572, 0x27e0eb, 0x63677270, 0x64626720, 0x74726163, 0x73636673, 0x62656570];

/**
 * Whether the kernel generates this file system's files as they are read, so that their sizes and times mean nothing.
 */
export function isGenerated(system: FileSystemStatus): boolean {
  return GENERATED.includes(system.magic);
}

export function toOffset(field: string, value: bigint): number {
  if (value > Number.MAX_SAFE_INTEGER) throw invalid(field, `is ${value}: give at most ${Number.MAX_SAFE_INTEGER}`);
  return Number(value);
}

/** `prepaid` is true if the range's length has been charged to the budget already, as it is in a batch. */
export function read(access: PathAccess, range: Range, prepaid: boolean): Promise<Answer> {
  const asked = Number(range.length ?? Infinity);
  return withReader(access, range, asked <= MAX_READ_BYTES ? asked : DEFAULT_ANSWER_BYTES, async (reader) => {
    await reader.requireContinuable();
    const firstBytes = reader.nextBytes(MAX_READ_BYTES);
    const giveBack = prepaid ? undefined : access.budget.borrow(firstBytes, "this read");
    try {
      const first = await reader.fill(Buffer.allocUnsafe(firstBytes));
      const more: Buffer[] = [];
      while (!reader.over) more.push(await reader.fill(reader.allocate(MAX_READ_BYTES)));
      await reader.requireUnchanged();
      if (more.length > 0) reader.charge(firstBytes + reader.heldBytes);
      return { ...reader.header, ...reader.answerWith(more.length === 0 ? first : Buffer.concat([first, ...more])) };
    } finally {
      giveBack?.();
    }
  });
}

/** Reads the next piece while the previous one is being sent, and so holds two buffers. */
export function readStream(access: PathAccess, range: Range, send: (answer: Answer) => Promise<void>): Promise<void> {
  return withReader(access, range, Number(range.length ?? Infinity), async (reader) => {
    const buffers: Buffer[] = [];
    let header: Reader["header"] | undefined = reader.header;
    let sent: Promise<void> | undefined;
    const sendHeartbeat = (): Promise<void> => send({ ...header });
    await reader.requireContinuable(sendHeartbeat);
    do {
      const buffer =
        buffers.length === 2
          ? (buffers.shift() as Buffer)
          : reader.allocate(access.budget.canGrow(PIECE_BYTES) ? PIECE_BYTES : SMALL_PIECE_BYTES);
      buffers.push(buffer);
      const data = await reader.fill(buffer);
      await sent;
      if (reader.over) await reader.requireUnchanged(sendHeartbeat);
      sent = send({ ...header, ...reader.answerWith(data) });
      // A failure is handled by the `await` after the next read, because that read must finish before the file is
      // closed.
      sent.catch(() => {});
      header = undefined;
    } while (!reader.over);
    await sent;
  });
}

interface OpenFile {
  fd: number;
  /** The file's status when it was opened. */
  status: FileStatus;
  generated: boolean;
  /** The version from which the caller read earlier parts of the file, or empty if this is its first call. */
  earlierVersion: string;
  /** The checkpoint of those earlier parts. Absent if there are none, or if the caller sent no checkpoint. */
  earlier?: Checkpoint;
}

/** Summarizes the bytes that a caller has received: the offset where they begin, and their CRC-32. */
interface Checkpoint {
  start: number;
  checksum: number;
}

class Reader {
  eof = false;
  heldBytes = 0;
  readonly header: { file: FileInfo; version: string };
  readonly #openedAt = Date.now();
  #position: number;
  readonly #start: number;
  #checksum: number;
  /**
   * Once the file is seen to have grown, its size at that moment. The read ends there, so that a busy writer cannot
   * keep it going forever.
   */
  #grownSize: number | undefined;

  constructor(
    private readonly access: PathAccess,
    private readonly file: OpenFile,
    offset: number,
    /** How many more bytes the requested range allows. */
    private left: number,
  ) {
    // The caller's first version is returned unchanged, so that each later call verifies the earlier parts again.
    const version = file.generated ? "" : file.earlierVersion || versionOf(file.status);
    this.header = { file: describe(access.name, file.status), version };
    this.#position = offset;
    this.#start = file.earlier?.start ?? offset;
    this.#checksum = file.earlier?.checksum ?? 0;
  }

  get over(): boolean {
    return this.eof || this.left === 0;
  }

  /** Builds the answer for `data`, which must be the bytes that were read last. */
  answerWith(data: Buffer): Pick<ReadResponse, "data" | "eof" | "checkpoint"> {
    const { generated, earlier, earlierVersion } = this.file;
    const coversAll = !generated && data.length > 0 && (earlier !== undefined || earlierVersion === "");
    return {
      data,
      eof: this.eof,
      checkpoint: coversAll ? checkpointFor(this.#start, this.#position, this.#checksum) : "",
    };
  }

  charge(bytes: number): void {
    this.access.budget.admit(bytes, "this read");
    this.access.budget.add(bytes);
    this.heldBytes += bytes;
  }

  /**
   * The buffer size for the next read. It is one byte more than the file should have left, so that the same `fill` also
   * finds the end.
   */
  nextBytes(maxBytes: number): number {
    const expected = this.file.generated ? -1 : Number(this.file.status.size) - this.#position;
    return Math.min(maxBytes, this.left, expected >= 0 ? expected + 1 : SMALL_PIECE_BYTES);
  }

  allocate(maxBytes: number): Buffer {
    const bytes = this.nextBytes(maxBytes);
    this.charge(bytes);
    return Buffer.allocUnsafe(bytes);
  }

  /**
   * Reads until the buffer is full or a read returns 0. The file's size is not trusted, because a file in /proc gives
   * short reads and any file may grow.
   */
  async fill(buffer: Buffer): Promise<Buffer> {
    const wanted = Math.min(buffer.length, this.left, (this.#grownSize ?? Infinity) - this.#position);
    let filled = 0;
    while (filled < wanted && !this.eof) {
      const length = await this.access.must(fileCall.read(this.file.fd, buffer.subarray(filled, wanted)));
      filled += length;
      this.eof = length === 0;
    }
    const data = buffer.subarray(0, filled);
    this.left -= filled;
    this.#position += filled;
    if (filled > 0) this.#checksum = crc32(data, this.#checksum);
    if (this.#grownSize === undefined && !this.file.generated && this.#position > this.file.status.size) {
      const size = Number((await this.#status()).size);
      this.#grownSize = size >= this.#position ? size : Infinity;
    }
    this.eof ||= this.#position === this.#grownSize;
    return data;
  }

  /** Throws unless the file still contains the bytes that the caller received in earlier calls. */
  async requireContinuable(onProgress?: () => Promise<void>): Promise<void> {
    const { status, generated, earlier, earlierVersion } = this.file;
    if (earlierVersion === "" || (!generated && earlierVersion === versionOf(status))) return;
    if (!earlier || !mayHaveGrownFrom(earlierVersion, status)) throw changed(this.access);
    if ((await this.#checksumAgain(onProgress)) !== this.#checksum) throw changed(this.access);
  }

  /**
   * Throws unless all that was read belongs to a single content of the file. File times cannot distinguish an append
   * from a rewrite, so a file that may have changed is read a second time. If both reads agree, the file held exactly
   * those bytes at some moment between them.
   */
  async requireUnchanged(onProgress?: () => Promise<void>): Promise<void> {
    const { status: before, generated, earlier, earlierVersion } = this.file;
    if (generated) return;
    const after = await this.#status();
    if (before.isSettled(this.#openedAt) && versionOf(after) === versionOf(before)) return;
    const written = after.size !== before.size || toMs(after.modified) !== toMs(before.modified);
    const hasUncheckedParts = earlierVersion !== "" && !earlier;
    if (after.size < before.size || (hasUncheckedParts && written)) throw changed(this.access);
    if ((await this.#checksumAgain(onProgress)) !== this.#checksum) throw changed(this.access);
  }

  /** Rereads the bytes returned so far, and returns their CRC-32, or undefined if the file no longer has them all. */
  async #checksumAgain(onProgress?: () => Promise<void>): Promise<number | undefined> {
    const { access } = this;
    const bufferBytes = Math.min(
      this.#position - this.#start,
      access.budget.canGrow(PIECE_BYTES) ? PIECE_BYTES : SMALL_PIECE_BYTES,
    );
    this.charge(bufferBytes);
    const buffer = Buffer.allocUnsafe(bufferBytes);
    let checksum = 0;
    let reportedAt = this.#start;
    await access.must(fileCall.seek(this.file.fd, this.#start));
    for (let at = this.#start; at < this.#position; ) {
      const length = await access.must(fileCall.read(this.file.fd, buffer.subarray(0, this.#position - at)));
      if (length === 0) return undefined;
      checksum = crc32(buffer.subarray(0, length), checksum);
      at += length;
      if (at - reportedAt < CHECKED_BYTES_PER_MESSAGE) continue;
      reportedAt = at;
      await onProgress?.();
    }
    return checksum;
  }

  async #status(): Promise<FileStatus> {
    const status = new FileStatus();
    await this.access.must(fileCall.status(this.file.fd, "", true, status));
    return status;
  }
}

async function withReader<T>(
  access: PathAccess,
  range: Range,
  length: number,
  use: (reader: Reader) => Promise<T>,
): Promise<T> {
  const offset = toOffset("offset", range.offset);
  const status = new FileStatus();
  const system = new FileSystemStatus();
  // The path is stat'ed before it is opened, because opening a device or a FIFO has side effects.
  await access.must(fileCall.status(AT_FDCWD, access.path, true, status));
  requireRegular(access, status);
  const open = fileCall.open(AT_FDCWD, access.path, READ_FLAGS);
  return access.withOpen(open, async (fd) => {
    await access.must(fileCall.status(fd, "", true, status), fileCall.fileSystemStatus(fd, system));
    requireRegular(access, status);
    const generated = isGenerated(system);
    if (!generated) await untilWritesShow(status);
    const earlier = generated ? undefined : checkpointOf(range, offset);
    // The offset is capped at the file's size, because a seek past the file system's maximum fails, whereas the read
    // should just find the end.
    const start = generated ? offset : Math.min(offset, Number(status.size));
    if (earlier && start < offset) throw changed(access);
    const reader = new Reader(access, { fd, status, generated, earlierVersion: range.version, earlier }, start, length);
    if (start > 0) await access.must(fileCall.seek(fd, start));
    reader.eof = start < offset;
    return use(reader).finally(() => access.budget.add(-reader.heldBytes));
  });
}

export function checkpointFor(start: number, end: number, checksum: number): string {
  return `${start}-${end}-${checksum}`;
}

function checkpointOf({ version, checkpoint }: Range, offset: number): Checkpoint | undefined {
  if (checkpoint === "") return undefined;
  const [start = NaN, end, checksum = NaN] = /^(\d+)-(\d+)-(\d+)$/.exec(checkpoint)?.slice(1).map(Number) ?? [];
  if (version !== "" && start < offset && end === offset && checksum < 2 ** 32) return { start, checksum };
  throw invalid("checkpoint", "must come from the answer whose data ended at this offset, and needs its version");
}

function changed(access: PathAccess): Fault {
  const path = toText(access.path);
  return new Fault("INTERRUPTED", `${quote(path)} has changed since the read began: read it afresh`, { path });
}
