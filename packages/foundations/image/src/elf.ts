// Reads an ELF file's loader and libraries without running it, since it may be for another architecture.
import { closeSync, fstatSync, openSync, readSync } from "node:fs";

export interface Elf {
  machine: number;
  interpreter?: string;
  needed: string[];
  /** The folders that the file names for its libraries. `$ORIGIN` is not expanded. */
  runPath: string[];
}

/** The magic number, then "64 bits" and "little-endian". */
const IDENTITY = "\x7fELF\x02\x01";
const PT = { LOAD: 1, DYNAMIC: 2, INTERP: 3 };
const DT = { NEEDED: 1, STRTAB: 5, RPATH: 15, RUNPATH: 29 };
const MAX_STRING_BYTES = 4096;
const MAX_DYNAMIC_BYTES = 65_536;

/** Undefined for anything but a 64-bit little-endian ELF file. */
export function readElf(path: string): Elf | undefined {
  const fd = openSync(path, "r");
  try {
    const { size } = fstatSync(fd);
    return parse((position, length) => {
      const bytes = Buffer.alloc(length);
      // If a damaged file points past its own end, that reads as zeros.
      if (position >= 0 && position < size) readSync(fd, bytes, 0, length, position);
      return bytes;
    });
  } finally {
    closeSync(fd);
  }
}

function parse(read: (position: number, length: number) => Buffer): Elf | undefined {
  const word = (bytes: Buffer, at: number): number => Number(bytes.readBigUInt64LE(at));
  const stringAt = (position: number): string => read(position, MAX_STRING_BYTES).toString().split("\0")[0] as string;
  const header = read(0, 64);
  if (header.toString("latin1", 0, IDENTITY.length) !== IDENTITY) return undefined;

  const segments = Array.from({ length: header.readUInt16LE(56) }, (_, index) => {
    const bytes = read(word(header, 32) + index * header.readUInt16LE(54), 56);
    return { type: bytes.readUInt32LE(0), offset: word(bytes, 8), address: word(bytes, 16), size: word(bytes, 32) };
  });
  const dynamic = segments.find(({ type }) => type === PT.DYNAMIC);
  const table = read(dynamic?.offset ?? 0, Math.min(dynamic?.size ?? 0, MAX_DYNAMIC_BYTES));
  const tags = Array.from(
    { length: table.length >> 4 },
    (_, i) => [word(table, i * 16), word(table, i * 16 + 8)] as const,
  );
  const valuesOf = (wanted: number): number[] => tags.filter(([tag]) => tag === wanted).map(([, value]) => value);

  // The string table is given by its address in memory, which a loaded segment maps to a place in the file.
  const [address = 0] = valuesOf(DT.STRTAB);
  const holder = segments.find((s) => s.type === PT.LOAD && address >= s.address && address < s.address + s.size);
  const stringsOf = (tag: number): string[] =>
    holder ? valuesOf(tag).map((value) => stringAt(holder.offset + address - holder.address + value)) : [];
  const interpreter = segments.find(({ type }) => type === PT.INTERP);
  return {
    machine: header.readUInt16LE(18),
    interpreter: interpreter && stringAt(interpreter.offset),
    needed: stringsOf(DT.NEEDED),
    runPath: [...stringsOf(DT.RUNPATH), ...stringsOf(DT.RPATH)].flatMap((list) => list.split(":")).filter(Boolean),
  };
}
