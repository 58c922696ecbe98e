import type { FileOptions, Files } from "@guestwire/client";
import * as z from "zod";
import type { Call } from "../call.ts";
import type { Tools } from "../tools.ts";

export const PATH = z
  .string()
  .min(1)
  .describe("A relative path starts at the guest's workspace, and ~/ at the user's home.");
export const ENCODING = z
  .enum(["utf8", "latin1", "base64"])
  .default("utf8")
  .describe("latin1 is for text that is not UTF-8, and base64 for binary data.");

/** A path in a guest, with the options for every file call on it. */
export interface GuestFile {
  files: Files;
  path: string;
  options: FileOptions;
}

export async function locate(tools: Tools, input: { name?: string; path: string }, call: Call): Promise<GuestFile> {
  const { files } = await tools.guests.get(input.name, call);
  const options = { user: tools.settings.user, signal: call.signal };
  return { files, path: await files.expandHome(input.path, options), options };
}
