// A backend's messages name fields as the schema does. The caller wrote the client's options, and should read of those.
import type { DescMessage } from "@bufbuild/protobuf";
import { VMError } from "../error.ts";

/** The fields whose option is not simply the same words in camel case. */
const OPTIONS = new Map([
  ["address", "port"],
  ["address.host", "port.host"],
  ["address.port", "port.port"],
  ["args_bytes", "args"],
  ["command_bytes", "command"],
  ["cwd_bytes", "cwd"],
  ["open_stdin", "stdin"],
  ["session.line", "the shell line"],
  ["session.name", "session"],
  ["socket_path", "port"],
  ["terminal.cols", "cols"],
  ["terminal.rows", "rows"],
  ["terminal.term", "term"],
]);
/** Quoted text is the user's own, and stays as it is. */
const QUOTED_OR_WORD = /"(?:[^"\\]|\\.)*"?|[\w/-]+(?:\.[\w/-]+)*/g;

/** `field` is the one that the error blames, with which its message begins. */
export function inOptionNames(message: string, field: string | undefined, request: DescMessage): string {
  return message.replace(QUOTED_OR_WORD, (word, at: number) => {
    const isField = at === 0 ? word === field : word.includes("_") && (OPTIONS.has(word) || hasField(request, word));
    return isField ? (OPTIONS.get(word) ?? word.replace(/_(.)/g, (_, letter) => letter.toUpperCase())) : word;
  });
}

/** A rejection handler for a method that passes an argument of its own on as the option `from`. */
export function renamingField(from: string, to: string): (error: unknown) => never {
  return (error) => {
    if (!(error instanceof VMError && error.detail.field && error.message.startsWith(`${from} `))) throw error;
    throw new VMError(error.code, to + error.message.slice(from.length), error.detail, { cause: error.cause });
  };
}

/** A start lies two levels down in an AttachRequest. */
function hasField({ fields }: DescMessage, name: string, depth = 2): boolean {
  return fields.some(
    (each) => each.name === name || (depth > 0 && each.message && hasField(each.message, name, depth - 1)),
  );
}
