import type { FoundFile } from "@guestwire/client";
import * as z from "zod";
import { jsonBytes, mostThatFits } from "../answer.ts";
import { hasCode, type Tools } from "../tools.ts";
import { locate, PATH } from "./guest-file.ts";

const ENTRY = z.object({
  path: z.string().describe("As the other tools take it."),
  type: z.string(),
  size: z.number().optional().describe("In bytes, for a file."),
  error: z.string().optional().describe("Why this folder could not be searched."),
});

type Entry = z.output<typeof ENTRY>;

export function addFindTool(tools: Tools): void {
  const { maxOutputBytes } = tools.settings;
  tools.add(
    "env_find",
    {
      title: "Find files",
      description:
        "Finds files by name under a folder in a guest, or with depth 1 lists the folder. To search their content, run grep with env_exec.",
      effect: "reads",
      input: {
        name: tools.name,
        path: PATH.default("."),
        glob: z
          .string()
          .min(1)
          .optional()
          .describe("Such as *.py, which matches names at any depth, or src/**/*.ts, which matches from the folder."),
        exclude: z
          .array(z.string().min(1))
          .default([".git", "node_modules"])
          .describe("Globs to leave out, with all that is in them."),
        depth: z.number().int().min(1).optional().describe("Default: no limit."),
        type: z.enum(["file", "directory", "symlink"]).optional(),
        offset: z.number().int().min(0).default(0).describe("How many matches to skip: the last answer's next_offset."),
      },
      output: {
        files: z.array(ENTRY),
        next_offset: z.number().int().optional().describe("Absent when there are no more."),
        timed_out: z.boolean().optional().describe("The search was not finished: narrow it by path, depth or exclude."),
      },
    },
    async (input, call) => {
      const { glob, exclude, depth, type, offset } = input;
      const { files, path, options } = await locate(tools, input, call);
      const signal = AbortSignal.any([call.signal, call.due]);
      const found: Entry[] = [];
      let [seen, bytes, timedOut] = [0, 0, false];
      try {
        for await (const file of files.find(path, { ...options, glob, exclude, depth, type, signal })) {
          if (++seen <= offset) continue;
          found.push(entryOf(input.path, file));
          bytes += jsonBytes(found.at(-1));
          if (bytes > maxOutputBytes) break;
        }
      } catch (error) {
        if (!hasCode(error, "ABORTED") || call.signal.aborted) throw error;
        timedOut = true;
      }
      const answerWith = (count: number) => {
        const listed = found.slice(0, count);
        const lines = listed.map(lineOf);
        const hasMore = count < found.length;
        if (hasMore) lines.push(`[more from offset ${offset + count}]`);
        if (timedOut) lines.push("[the search was not finished in time: narrow it by path, depth or exclude]");
        return {
          text: lines.join("\n") || `nothing matches${exclude.length > 0 ? `, outside ${exclude.join(" and ")}` : ""}`,
          fields: {
            files: listed,
            ...(hasMore && { next_offset: offset + count }),
            ...(timedOut && { timed_out: true }),
          },
        };
      };
      // List at least one file, or `next_offset` would equal `offset` and the model would never get further.
      return answerWith(Math.min(found.length, mostThatFits(found.length, maxOutputBytes, answerWith) || 1));
    },
  );
}

function entryOf(folder: string, { path, type, size, errno }: FoundFile): Entry {
  // A name that begins with ~ gets the prefix "./", or the other tools would take it for a home directory.
  const prefix = folder === "." && !path.startsWith("~") ? "" : folder.replace(/\/?$/, "/");
  return { path: prefix + path, type, ...(type === "file" && { size }), ...(errno && { error: errno }) };
}

function lineOf({ path, type, error }: Entry): string {
  const shown = /\p{Control}/u.test(path) ? JSON.stringify(path) : path;
  return `${shown}${type === "directory" ? "/" : ""}${error ? ` (not searched: ${error})` : ""}`;
}
