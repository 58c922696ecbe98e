// The environment variables that an image sets for every login. A command would get them under ssh, so it gets them
// here too.
import { isUtf8 } from "node:buffer";
import type { OsString } from "@guestwire/linux";
import { messageOf } from "../../fault.ts";
import { log } from "../../log.ts";
import { SystemFile } from "../../os/system-file.ts";

/** Linux accepts no variable longer than this, and one that it refused would keep every command from starting. */
const MAX_FILE_BYTES = 128 * 1024 - 1;
/**
 * A later file overrides an earlier one. Debian keeps the locale in the last file, and Fedora and Arch in the first.
 */
const FILES = ["/etc/locale.conf", "/etc/environment", "/etc/default/locale"].map(
  (path) => new SystemFile(path, parseEnvironment, MAX_FILE_BYTES),
);
const reported = new Set<string>();

/** A file that cannot be read is skipped, as pam_env does, so that a command can still be run to repair it. */
export function systemEnvironment(): [name: string, value: OsString][] {
  const variables: [string, OsString][] = [];
  for (const file of FILES) {
    try {
      for (const variable of file.read()) variables.push(variable);
      reported.delete(file.path);
    } catch (error) {
      if (!reported.has(file.path)) log("warn", "environment-not-read", { path: file.path, error: messageOf(error) });
      reported.add(file.path);
    }
  }
  return variables;
}

/**
 * Reads NAME=value lines as pam_env does: `export` and the quotes around a value are dropped, a backslash joins two
 * lines, and nothing is expanded. Unlike pam_env, it accepts a byte order mark and CRLF, and keeps a "#" in quotes.
 */
export function parseEnvironment(content: Buffer): [name: string, value: OsString][] {
  const lines = content
    .toString("latin1")
    .replace(/^\xef\xbb\xbf/, "")
    .split(/\r\n?|\n/)
    .filter((line) => !/^[ \t]*#/.test(line))
    .join("\n")
    .replaceAll("\\\n", "")
    .split("\n");
  return lines.flatMap((line) => {
    const [, name, rest] = /^[ \t]*(?:export[ \t]+)?([A-Za-z_]\w*)=([^\0]*)$/.exec(line) ?? [];
    if (name === undefined || rest === undefined) return [];
    const value = Buffer.from(unquote(rest), "latin1");
    return [[name, isUtf8(value) ? value.toString() : value]];
  });
}

function unquote(value: string): string {
  const quoted = /^(["'])(.*?)\1[ \t]*(?:#.*)?$/.exec(value)?.[2];
  return quoted ?? value.replace(/#.*/, "").replace(/(?<![ \t])[ \t]+$/, "");
}
