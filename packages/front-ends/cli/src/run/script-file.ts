import { createReadStream } from "node:fs";
import { buffer } from "node:stream/consumers";
import { DEFAULT_LIMITS } from "@guestwire/protocol";

/** The bytes of a script, or of stdin for "-", without a byte-order mark and with LF as its line end. */
export async function readScript(path: string): Promise<Buffer> {
  const limit = DEFAULT_LIMITS.maxScriptBytes;
  const bytes = await buffer(createReadStream(path, { fd: path === "-" ? 0 : undefined, end: limit })).catch(
    (cause) => {
      throw new Error(`cannot read script ${path}: ${cause.message}`, { cause });
    },
  );
  if (bytes.length > limit)
    throw new Error(`script ${path} is over ${limit} bytes: copy it to the guest and run it there`);
  // latin1 maps each byte to one character and back, so a binary payload passes unharmed.
  const text = bytes.toString("latin1").replace(/^\xef\xbb\xbf/, "");
  if (/^(\xff\xfe|\xfe\xff|[^\n]*\0)/.test(text))
    throw new Error(`script ${path} is UTF-16 or binary: save it as UTF-8`);
  return Buffer.from(withLineFeeds(path, text), "latin1");
}

/** Converts line ends to LF, going by the end of the first line. If that is LF, a later CR may be data and is kept. */
function withLineFeeds(path: string, text: string): string {
  const firstEnd = /\r*\n|\r/.exec(text.slice(0, text.search(/[\r\n]/) + 3))?.[0];
  if (firstEnd === undefined || firstEnd === "\n") return text;
  if (firstEnd !== "\r") return text.replaceAll(firstEnd, "\n").replaceAll("\r\n", "\n");
  if (!text.includes("\n") && (text.startsWith("#") || text.endsWith("\r"))) return text.replaceAll("\r", "\n");
  throw new Error(
    `script ${path} has a CR inside its first line, which a shell does not take for a line end: ` +
      "save it with LF line ends, or if the CR is meant, put another line first",
  );
}
