// Encodes and decodes the 512-byte header that precedes each entry of a tar archive.
//
// No library is used, because Node's tar libraries decode pax records as UTF-8, which destroys file capabilities and
// names that are not UTF-8.
import type { RawName } from "./inodes.ts";

export const BLOCK_BYTES = 512;

export const TYPES = {
  file: "0",
  hardLink: "1",
  symlink: "2",
  character: "3",
  block: "4",
  folder: "5",
  fifo: "6",
  /** These describe the entry that follows them. */
  pax: "x",
  longName: "L",
  longTarget: "K",
} as const;

type Field = readonly [offset: number, length: number];

const NUMBERS = {
  mode: [100, 8],
  uid: [108, 8],
  gid: [116, 8],
  size: [124, 12],
  modifiedS: [136, 12],
  major: [329, 8],
  minor: [337, 8],
} as const satisfies Record<string, Field>;
const NAME: Field = [0, 100];
const CHECKSUM: Field = [148, 8];
const TYPE: Field = [156, 1];
const TARGET: Field = [157, 100];
const MAGIC: Field = [257, 8];
/** Only the POSIX format has this field. The GNU format keeps times in its place. */
const NAME_PREFIX: Field = [345, 155];

export const SHORT_NAME_BYTES = NAME[1];

export type Header = Record<keyof typeof NUMBERS, number> & { type: string; name: RawName; target: RawName };

export function paddingAfter(size: number): number {
  return (BLOCK_BYTES - (size % BLOCK_BYTES)) % BLOCK_BYTES;
}

/** Undefined if the block is not a header. */
export function decodeHeader(block: Buffer): Header | undefined {
  if (readNumber(block, CHECKSUM) !== checksum(block)) return undefined;
  const prefix = readText(block, MAGIC) === "ustar" ? readText(block, NAME_PREFIX) : "";
  const header = {
    type: readText(block, TYPE) || TYPES.file,
    name: (prefix && `${prefix}/`) + readText(block, NAME),
    target: readText(block, TARGET),
  } as Header;
  for (const [key, field] of Object.entries(NUMBERS)) header[key as keyof typeof NUMBERS] = readNumber(block, field);
  return header;
}

/** Uses the GNU format, in which a name is plain bytes and a number may be large. A name that is too long is cut. */
export function encodeHeader(header: Partial<Header>): Buffer {
  const block = Buffer.alloc(BLOCK_BYTES);
  block.write(header.name ?? "", ...NAME, "latin1");
  block.write(header.type ?? "", ...TYPE, "latin1");
  block.write(header.target ?? "", ...TARGET, "latin1");
  block.write("ustar  ", ...MAGIC, "latin1");
  for (const [key, field] of Object.entries(NUMBERS)) writeNumber(block, field, header[key as keyof typeof NUMBERS]);
  writeNumber(block, CHECKSUM, checksum(block));
  return block;
}

/** The sum of the bytes, with those of the checksum taken as spaces. */
function checksum(block: Buffer): number {
  const [offset, length] = CHECKSUM;
  let sum = 0;
  for (let at = 0; at < BLOCK_BYTES; at++) sum += at >= offset && at < offset + length ? 32 : (block[at] ?? 0);
  return sum;
}

function readText(block: Buffer, [offset, length]: Field): string {
  const nul = block.indexOf(0, offset);
  return block.toString("latin1", offset, nul < 0 ? offset + length : Math.min(nul, offset + length));
}

/** A number is octal text or, if its top bit is set, signed binary. Anything else gives NaN. */
function readNumber(block: Buffer, field: Field): number {
  const [offset, length] = field;
  if (block.readUInt8(offset) & 0x80) {
    return Number(BigInt.asIntN(length * 8 - 1, BigInt(`0x${block.toString("hex", offset, offset + length)}`)));
  }
  const digits = readText(block, field).trim();
  return /^[0-7]*$/.test(digits) ? Number.parseInt(digits || "0", 8) : Number.NaN;
}

function writeNumber(block: Buffer, [offset, length]: Field, value = 0): void {
  const digits = value.toString(8).padStart(length - 1, "0");
  if (digits.length < length) block.write(digits, offset, "latin1");
  else block.write(`80${value.toString(16).padStart(2 * length - 2, "0")}`, offset, "hex");
}
