import { isUtf8 } from "node:buffer";
import * as z from "zod";
import { withNote } from "./command.ts";
import { ReadParts } from "./read-parts.ts";
import { toText, wholeCharacters } from "./text.ts";
import { badInput, type Tools } from "./tools.ts";

export function addFileTools(tools: Tools): void {
  const parts = new ReadParts();
  const which = {
    name: tools.name,
    path: z.string().min(1).describe("A relative path starts at the guest's workspace, and ~/ at the user's home."),
    encoding: z.enum(["utf8", "base64"]).default("utf8"),
  };

  tools.add(
    "env_read_file",
    {
      description: "Reads a file in a guest. A long one comes in parts: pass `next_offset` as `offset` to read on.",
      input: { ...which, offset: z.number().int().min(0).default(0).describe("In bytes.") },
      output: {
        content: z.string(),
        next_offset: z.number().int().optional().describe("Absent at the end of the file."),
      },
      annotations: { readOnlyHint: true },
    },
    async ({ name, path, encoding, offset }, signal) => {
      const { files } = await tools.guests.get(name);
      const max = tools.maxOutputBytes;
      const inGuest = await files.expandHome(path, { signal });
      const file = await files.stat(inGuest, { signal });
      // One byte more tells whether there is more: the size of a file in /proc does not.
      const read = await files.read(inGuest, { offset, length: max + 1, signal });
      await parts.requireSame(files, name ?? "", inGuest, offset, signal);
      const more = read.length > max;
      const bytes = more && encoding === "utf8" ? wholeCharacters(read.subarray(0, max)) : read.subarray(0, max);
      if (encoding === "utf8" && !isUtf8(bytes))
        throw badInput(
          `${JSON.stringify(path)} is not UTF-8 text from offset ${offset}: read it with encoding "base64"`,
        );
      const content = encoding === "utf8" ? toText(bytes) : Buffer.from(bytes).toString("base64");
      const next = offset + bytes.length;
      if (more) parts.remember(name ?? "", inGuest, offset, bytes, file);
      return more
        ? { text: withNote(content, `more from offset ${next}`), fields: { content, next_offset: next } }
        : { text: content, fields: { content } };
    },
  );

  tools.add(
    "env_write_file",
    {
      description: "Creates a file in a guest, with its folders, or replaces its content.",
      input: {
        ...which,
        content: z.string(),
        mode: z
          .string()
          .regex(/^[0-7]{3,4}$/)
          .optional()
          .describe('In octal, such as "755".'),
      },
      output: { bytes: z.number().int() },
      annotations: { idempotentHint: true },
    },
    async ({ name, path, encoding, content, mode }, signal) => {
      // Buffer would skip what is not base64 without a word.
      if (encoding === "base64" && !z.base64().safeParse(content.replace(/\s/g, "")).success)
        throw badInput("content is not base64");
      // It would also turn half of a surrogate pair into U+FFFD.
      if (/\p{Surrogate}/u.test(content)) throw badInput("content holds half of a surrogate pair, which UTF-8 cannot");
      const bytes = Buffer.from(content, encoding);
      const { files } = await tools.guests.get(name);
      await files.write(await files.expandHome(path, { signal }), bytes, {
        createParents: true,
        mode: mode === undefined ? undefined : Number.parseInt(mode, 8),
        signal,
      });
      return { text: `wrote ${bytes.length} bytes to ${path}`, fields: { bytes: bytes.length } };
    },
  );
}
