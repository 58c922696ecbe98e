import { isUtf8 } from "node:buffer";
import { VMError } from "@guestwire/client";
import * as z from "zod";
import { type Answer, mostThatFits, withNote } from "../answer.ts";
import type { Call } from "../call.ts";
import { wholeCharacters } from "../text.ts";
import { badInput, type Shaped, type Tools } from "../tools.ts";
import { ENCODING, type GuestFile, locate, PATH } from "./guest-file.ts";
import { ReadParts } from "./read-parts.ts";

const LF = 0x0a;
const LINE = z.number().int().min(1).optional();

const OUTPUT = {
  content: z.string(),
  next_offset: z.number().int().optional().describe("Absent at the end of the file."),
  next_line: z.number().int().optional().describe("In a read by lines, the line at next_offset, if one begins there."),
};

export function addReadFileTool(tools: Tools): void {
  const { maxOutputBytes } = tools.settings;
  const parts = new ReadParts();
  tools.add(
    "env_read_file",
    {
      title: "Read a file",
      description:
        "Reads a file in a guest, or some of its lines, exactly as they are. A long one comes in parts: pass `next_offset` as `offset` to read on.",
      effect: "reads",
      input: {
        name: tools.name,
        path: PATH,
        encoding: ENCODING,
        offset: z.number().int().min(0).default(0).describe("In bytes."),
        start_line: LINE.describe("The first line to read, counted from 1."),
        end_line: LINE.describe("The last line to read."),
      },
      output: OUTPUT,
    },
    async (input, call) => {
      const { name = "", encoding, end_line: lastLine = Number.POSITIVE_INFINITY } = input;
      const firstLine = input.start_line ?? (input.end_line && 1);
      if (firstLine && input.offset > 0) throw badInput("give offset, or start_line and end_line, but not both");
      if (firstLine && lastLine < firstLine)
        throw badInput(`end_line is ${lastLine}: give at least start_line, ${firstLine}`);
      const file = await locate(tools, input, call);
      const before = await file.files.stat(file.path, file.options);
      // Read more than an answer can hold, to learn whether there is more. The size cannot tell, since it is 0 in
      // /proc.
      const { offset, bytes: read } = firstLine
        ? await readFromLine(file, firstLine, maxOutputBytes, call)
        : {
            offset: input.offset,
            bytes: await file.files.read(file.path, { ...file.options, offset: input.offset, length: maxOutputBytes }),
          };
      if (!firstLine) await parts.requireSame(file, name, offset);

      const wanted = firstLine ? firstLines(read, lastLine - firstLine + 1) : read;
      const partOf = (length: number): Uint8Array => {
        if (length === wanted.length) return wanted;
        const start = wanted.subarray(0, length);
        const wholeLines = firstLine ? start.lastIndexOf(LF) + 1 : 0;
        if (wholeLines > 0) return start.subarray(0, wholeLines);
        return encoding === "utf8" ? wholeCharacters(start) : start;
      };
      const answerFor = (part: Uint8Array): Answer<Shaped<typeof OUTPUT>> =>
        describePart(part, encoding, firstLine, part.length < read.length ? offset + part.length : undefined);
      const part = partOf(mostThatFits(wanted.length, maxOutputBytes, (length) => answerFor(partOf(length))));
      if (encoding === "utf8" && !isUtf8(part))
        throw badInput(
          `${JSON.stringify(input.path)} is not UTF-8 text from offset ${offset}: read it with encoding "base64", or "latin1" if it is text`,
        );
      if (part.length < read.length) parts.remember(name, file.path, offset, part, before);
      return answerFor(part);
    },
  );
}

/** Streams past the earlier lines, and gives up to `length` bytes from the start of this one. */
async function readFromLine(
  { files, path, options }: GuestFile,
  line: number,
  length: number,
  call: Call,
): Promise<{ offset: number; bytes: Uint8Array }> {
  const kept: Uint8Array[] = [];
  let [offset, keptBytes, reached, isMidLine] = [0, 0, 1, false];
  for await (const chunk of files.readStream(path, options)) {
    let at = 0;
    while (reached < line && at < chunk.length) {
      const end = chunk.indexOf(LF, at);
      isMidLine = end < 0;
      at = isMidLine ? chunk.length : end + 1;
      if (!isMidLine) reached++;
    }
    offset += at;
    if (at < chunk.length) kept.push(chunk.subarray(at));
    keptBytes += chunk.length - at;
    if (keptBytes >= length) break;
    if (call.due.aborted)
      throw new VMError(
        "TIMED_OUT",
        `only line ${reached}, at offset ${offset}, was reached in time: use offset, or sed -n in env_exec`,
      );
  }
  if (keptBytes === 0 && line > 1)
    throw badInput(`start_line is ${line}, and the file has ${isMidLine ? reached : reached - 1} lines`);
  return { offset, bytes: Buffer.concat(kept).subarray(0, length) };
}

function firstLines(bytes: Uint8Array, count: number): Uint8Array {
  let end = 0;
  for (let lines = 0; lines < count && end < bytes.length; lines++) end = bytes.indexOf(LF, end) + 1 || bytes.length;
  return bytes.subarray(0, end);
}

function describePart(
  part: Uint8Array,
  encoding: BufferEncoding,
  firstLine: number | undefined,
  nextOffset: number | undefined,
): Answer<Shaped<typeof OUTPUT>> {
  const content = Buffer.from(part).toString(encoding);
  if (nextOffset === undefined) return { text: content, fields: { content } };
  const fields = { content, next_offset: nextOffset };
  if (!firstLine) return { text: withNote(content, `more from offset ${nextOffset}`), fields };
  if (part.at(-1) !== LF)
    return { text: withNote(content, `line ${firstLine} goes on from offset ${nextOffset}`), fields };
  const nextLine = part.reduce((line, byte) => (byte === LF ? line + 1 : line), firstLine);
  return { text: withNote(content, `more from line ${nextLine}`), fields: { ...fields, next_line: nextLine } };
}
