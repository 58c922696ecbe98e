import { createWriteStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import { createGunzip } from "node:zlib";
import { provideProgram } from "../provide.ts";
import { chunksOf, firstBytes } from "./content.ts";
import type { Extent } from "./inodes.ts";
import type { Job } from "./job.ts";
import { BLOCK_BYTES, decodeHeader } from "./tar-header.ts";
import { runTool, ToolError } from "./tool.ts";

/** Known by their first bytes, in hexadecimal: names and media types are often wrong. */
const FORMATS = [
  { name: "gzip", start: /^1f8b08/, package: undefined },
  // A zstd stream may open with a frame that is to be skipped.
  { name: "zstd", start: /^(28b52ffd|5.2a4d18)/, package: "zstd" },
  // zstd limits its own memory. xz takes what a stream asks for, and its highest preset needs 65 MiB.
  { name: "xz", start: /^fd377a585a00/, package: "xz-utils", flags: ["--memlimit=512MiB"] },
  { name: "bzip2", start: /^425a683[1-9]/, package: "bzip2" },
];

/** The same bytes if they are not compressed, or else a scratch file with what they stand for. */
export async function decompress(content: Extent, job: Job): Promise<Extent> {
  const start = await firstBytes(content, BLOCK_BYTES);
  const format = FORMATS.find((each) => each.start.test(start.toString("hex")));
  // A tar archive starts with a file's name, which may look like anything.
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
