// `files.realpath` and `files.glob`, whose results are bare paths. Callers pass these paths to other calls, where
// U+FFFD in place of an invalid byte would name a different file. So each path is returned exactly, or the call fails.
import { FileService } from "@guestwire/protocol";
import type { Files, GuestPath, PathOptions } from "../api/files.ts";
import { pathFields } from "../convert/files.ts";
import { decodeText } from "../convert/text.ts";
import { brokenReply, invalid } from "../error.ts";
import type { Channel } from "../wire/channel.ts";
import { expand } from "./find.ts";

export function pathCalls(channel: Channel): Pick<Files, "realpath" | "glob"> {
  async function realpath(path: GuestPath, { user, signal, bytes }: PathOptions = {}): Promise<GuestPath> {
    const answer = await channel.call(FileService.method.realPath, pathFields(path, user), { signal });
    const resolved = answer.pathBytes.length > 0 ? answer.pathBytes.slice() : new TextEncoder().encode(answer.path);
    if (!decodeText(resolved).startsWith("/")) throw brokenReply("its answer to RealPath is not an absolute path");
    return bytes ? resolved : exactText(resolved);
  }

  async function glob(pattern: string, options: PathOptions = {}): Promise<GuestPath[]> {
    const matches = (await expand(channel, pattern, options)).filter(({ errno }) => errno === "");
    const paths = matches.map(({ bytes }) => Uint8Array.from(bytes, (byte) => byte.charCodeAt(0)));
    return options.bytes ? paths : paths.map(exactText);
  }

  return { realpath: realpath as Files["realpath"], glob: glob as Files["glob"] };
}

function exactText(path: Uint8Array): string {
  try {
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(path);
  } catch {
    throw invalid("bytes", `is not set, and the path ${JSON.stringify(decodeText(path))} is not UTF-8: set it`);
  }
}
