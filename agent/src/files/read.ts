// Read and ReadStream.
import { constants } from "node:fs";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { AT_FDCWD, FileStatus, FileSystemStatus, fileCall } from "@guestwire/linux";
import { MAX_READ_BYTES, type ReadRequest, type ReadResponseSchema } from "@guestwire/protocol";
import type { Budget } from "../engine/budget.ts";
import { Fault, invalid, quote } from "../fault.ts";
import { describe, type FileFacts, requireRegular } from "./describe.ts";
import { type Place, toText } from "./place.ts";

type Answer = MessageInitShape<typeof ReadResponseSchema>;
type Range = Pick<ReadRequest, "offset" | "length" | "version">;

const PIECE_BYTES = 512 * 1024;
/** For a file of unknown size, and when memory is short. */
const SMALL_PIECE_BYTES = 64 * 1024;
/** Of proc, sysfs, cgroup, cgroup2, debugfs, tracefs, securityfs and configfs, from linux/magic.h. */
const GENERATED = [0x9fa0, 0x62656572, 0x27e0eb, 0x63677270, 0x64626720, 0x74726163, 0x73636673, 0x62656570];

/** Whether the kernel makes up the files as they are read, so that their sizes and times mean nothing. */
export function isGenerated(system: FileSystemStatus): boolean {
  return GENERATED.includes(system.magic);
}

export function toOffset(field: string, value: bigint): number {
  if (value > Number.MAX_SAFE_INTEGER) throw invalid(field, `is ${value}: give at most ${Number.MAX_SAFE_INTEGER}`);
  return Number(value);
}

export function read(place: Place, range: Range, budget: Budget): Promise<Answer> {
  return withReader(place, range, MAX_READ_BYTES, budget, async (reader) => {
    const pieces: Buffer[] = [];
    while (!reader.over) pieces.push(await reader.fill(reader.allocate(MAX_READ_BYTES)));
    return { ...reader.heading, data: pieces.length === 1 ? pieces[0] : Buffer.concat(pieces), eof: reader.eof };
  });
}

/** Reads the next piece while the last is on its way, and so holds two. */
export function readStream(
  place: Place,
  range: Range,
  budget: Budget,
  send: (answer: Answer) => Promise<void>,
): Promise<void> {
  return withReader(place, range, Infinity, budget, async (reader) => {
    const rooms: Buffer[] = [];
    let heading: Reader["heading"] | undefined = reader.heading;
    let sent: Promise<void> | undefined;
    do {
      const room =
        rooms.length === 2
          ? (rooms.shift() as Buffer)
          : reader.allocate(budget.canGrow(PIECE_BYTES) ? PIECE_BYTES : SMALL_PIECE_BYTES);
      rooms.push(room);
      const data = await reader.fill(room);
      await sent;
      sent = send({ ...heading, data, eof: reader.eof });
      // Awaited after the next read, which must end before the file is closed.
      sent.catch(() => {});
      heading = undefined;
    } while (!reader.over);
    await sent;
  });
}

class Reader {
  eof = false;
  heldBytes = 0;

  constructor(
    private readonly place: Place,
    private readonly fd: number,
    readonly heading: { file: FileFacts; version: string },
    /** What the range may still take, and what the file's size promises of it. */
    private left: number,
    private expected: number,
    private readonly budget: Budget,
  ) {}

  get over(): boolean {
    return this.eof || this.left === 0;
  }

  /** One byte more than is expected, so that the same fill finds the end. */
  allocate(maxBytes: number): Buffer {
    const bytes = Math.min(maxBytes, this.left, this.expected >= 0 ? this.expected + 1 : SMALL_PIECE_BYTES);
    this.budget.admit(bytes, "this read");
    this.budget.add(bytes);
    this.heldBytes += bytes;
    return Buffer.allocUnsafe(bytes);
  }

  /** Only a read of nothing is the end: a file in /proc gives short reads, and any file may grow. */
  async fill(room: Buffer): Promise<Buffer> {
    const wanted = Math.min(room.length, this.left);
    let filled = 0;
    while (filled < wanted && !this.eof) {
      const length = await this.place.must(fileCall.read(this.fd, room.subarray(filled, wanted)));
      filled += length;
      this.eof = length === 0;
    }
    this.left -= filled;
    this.expected -= filled;
    return room.subarray(0, filled);
  }
}

async function withReader<T>(
  place: Place,
  range: Range,
  maxBytes: number,
  budget: Budget,
  use: (reader: Reader) => Promise<T>,
): Promise<T> {
  const offset = toOffset("offset", range.offset);
  const status = new FileStatus();
  const system = new FileSystemStatus();
  // Opening a device or a FIFO has effects, so the path is looked at first. The flags are for one swapped in after that.
  await place.must(fileCall.status(AT_FDCWD, place.path, true, status));
  requireRegular(place, status);
  const fd = await place.must(
    fileCall.open(AT_FDCWD, place.path, constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOCTTY),
  );
  let reader: Reader | undefined;
  try {
    await place.must(fileCall.status(fd, "", true, status), fileCall.fileSystemStatus(fd, system));
    requireRegular(place, status);
    const generated = isGenerated(system);
    const version = generated ? "" : versionOf(status);
    if (range.version !== "" && range.version !== version) {
      const path = toText(place.path);
      throw new Fault("INTERRUPTED", `${quote(path)} has changed since the read began: read it afresh`, { path });
    }
    // A file system refuses to seek past its largest size, where a read would only find the end.
    const start = generated ? offset : Math.min(offset, Number(status.size));
    if (start > 0) await place.must(fileCall.seek(fd, start));
    const left = Math.min(maxBytes, Number(range.length ?? Infinity));
    const heading = { file: describe(place.name, status), version };
    reader = new Reader(place, fd, heading, left, generated ? -1 : Number(status.size) - start, budget);
    reader.eof = start < offset;
    return await use(reader);
  } finally {
    budget.add(-(reader?.heldBytes ?? 0));
    await place.close(fd);
  }
}

/** The time of the last change is the one that no program can set back. */
function versionOf({ device, inode, size, changed }: FileStatus): string {
  return `${device}-${inode}-${size}-${changed.seconds}.${changed.nanos}`;
}
