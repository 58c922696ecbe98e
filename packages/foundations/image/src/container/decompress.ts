import { createWriteStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import { createGunzip } from "node:zlib";
import { provideProgram } from "../provide.ts";
import { chunksOf, firstBytes } from "./content.ts";
import type { Extent } from "./inodes.ts";
import type { Job } from "./job.ts";
import { BLOCK_BYTES, decodeHeader } from "./tar-header.ts";
import { runTool, ToolError } from "./tool.ts";

/**
 * Formats are recognised by their first bytes, given here in hexadecimal, because file names and media types are often
 * wrong.
 */
const FORMATS = [
  { name: "gzip", start: /^1f8b08/, package: undefined },
  // A zstd stream may begin with a skippable frame.
  { name: "zstd", start: /^(28b52ffd|5.2a4d18)/, package: "zstd" },
  // zstd limits its own memory, but xz allocates whatever a stream asks for. Its highest preset needs 65 MiB.
  { name: "xz", start: /^fd377a585a00/, package: "xz-utils", flags: ["--memlimit=512MiB"] },
  { name: "bzip2", start: /^425a683[1-9]/, package: "bzip2" },
];

/** Returns the content itself if it is not compressed, or else a scratch file with the decompressed bytes. */
export async function decompress(content: Extent, job: Job): Promise<Extent> {
  const start = await firstBytes(content, BLOCK_BYTES);
  const format = FORMATS.find((each) => each.start.test(start.toString("hex")));
  // A plain tar archive starts with a file's name, which could happen to match a magic number.
  if (!format || (start.length === BLOCK_BYTES && decodeHeader(start))) return content;
  const tool = format.package && (await provideProgram({ ...format, package: format.package, progress: job.progress }));
  const file = job.scratchFile();
  const input = job.metered(chunksOf(content), content.size);
  const output = createWriteStream(file, { highWaterMark: 1 << 20 });
  try {
    if (tool) await runTool([...tool.command, "-dc", ...(format.flags ?? [])], { input, output });
    else await pipeline(input, createGunzip({ chunkSize: 256 << 10 }), output);
  } catch (cause) {
    const { code, message } = cause as NodeJS.ErrnoException;
    if (!(cause instanceof ToolError || code?.startsWith("Z_"))) throw cause;
    throw new Error(`its ${format.name} data is cut short or damaged (${message})`, { cause });
  }
  return { file, offset: 0, size: output.bytesWritten };
}
