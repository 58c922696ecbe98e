import { isUtf8 } from "node:buffer";
import * as z from "zod";
import { wholeCharacters } from "../text.ts";
import { badInput, hasCode, type Tools } from "../tools.ts";
import { ENCODING, locate, PATH } from "./guest-file.ts";

/** This much of a file's start is read to detect its line ends and its encoding. */
const SAMPLE_BYTES = 64 * 1024;

export function addWriteFileTool(tools: Tools): void {
  tools.add(
    "env_write_file",
    {
      title: "Write a file",
      description:
        "Creates a file in a guest, with its folders, or replaces its content. To change a part, use env_edit_file.",
      effect: "overwrites",
      input: {
        name: tools.name,
        path: PATH,
        encoding: ENCODING,
        content: z.string(),
        mode: z
          .string()
          .regex(/^[0-7]{3,4}$/)
          .optional()
          .describe('In octal, such as "755".'),
      },
      output: { bytes: z.number().int() },
    },
    async (input, call) => {
      const bytes = encode("content", input.content, input.encoding);
      const { files, path, options } = await locate(tools, input, call);
      const mode = input.mode === undefined ? undefined : Number.parseInt(input.mode, 8);
      await files.write(path, bytes, { ...options, createParents: true, mode });
      return { text: `wrote ${bytes.length} bytes to ${input.path}`, fields: { bytes: bytes.length } };
    },
  );
}

export function addEditFileTool(tools: Tools): void {
  tools.add(
    "env_edit_file",
    {
      title: "Edit a file",
      description:
        "Replaces exact text in a file in a guest, and keeps every other byte. `old` must occur just once, unless `all` is set. " +
        "In a file with CRLF line ends, you may write LF.",
      effect: "changes",
      input: {
        name: tools.name,
        path: PATH,
        old: z.string().min(1).describe("The text to replace, with its indentation and enough around it to be unique."),
        new: z.string(),
        all: z.boolean().default(false).describe("Replaces every occurrence."),
        encoding: ENCODING,
      },
      output: { replaced: z.number().int().describe("How many occurrences were replaced.") },
    },
    async (input, call) => {
      const { encoding, all } = input;
      const { files, path, options } = await locate(tools, input, call);
      const sample = Buffer.from(await files.read(path, { ...options, length: SAMPLE_BYTES }));
      if (encoding === "utf8" && /\P{ASCII}/u.test(input.new) && !isUtf8(wholeCharacters(sample)))
        throw badInput(
          `${JSON.stringify(input.path)} is not UTF-8, so new would not match the rest: give encoding "latin1" or "base64"`,
        );
      const edit = async (lineEnd: string): Promise<number> => {
        const bytesOf = (field: "old" | "new"): Buffer =>
          encode(field, input[field].replaceAll("\n", lineEnd), encoding);
        return (await files.edit(path, { ...options, old: bytesOf("old"), new: bytesOf("new"), all })).replaced;
      };
      const addsCr = encoding !== "base64" && hasOnlyCrlf(sample) && !`${input.old}${input.new}`.includes("\r");
      const replaced = await edit(addsCr ? "\r\n" : "\n").catch((error) => {
        // Retry with LF, since lines after the sample may end with that. Do not if `old` begins with LF, which would
        // match the second half of a CRLF.
        if (!addsCr || !hasCode(error, "INVALID_STATE") || input.old.indexOf("\n") < 1) throw error;
        return edit("\n").catch(() => Promise.reject(error));
      });
      return {
        text: `replaced ${replaced} ${replaced === 1 ? "occurrence" : "occurrences"} in ${input.path}`,
        fields: { replaced },
      };
    },
  );
}

function hasOnlyCrlf(bytes: Buffer): boolean {
  return bytes.includes("\r\n") && !/(?<!\r)\n/.test(bytes.toString("latin1"));
}

/** Refuses text that is invalid for the encoding, which `Buffer.from` would silently skip or alter. */
function encode(field: string, text: string, encoding: z.output<typeof ENCODING>): Buffer {
  if (encoding === "base64" && !z.base64().safeParse(text.replace(/\s/g, "")).success)
    throw badInput(`${field} is not base64`);
  const beyond = encoding === "latin1" && /[\u{100}-\u{10ffff}]/u.exec(text);
  if (beyond) throw badInput(`${field} holds ${JSON.stringify(beyond[0])}, which latin1 lacks`);
  return Buffer.from(text, encoding);
}
