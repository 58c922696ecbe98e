// Finds the paths, addresses and command lines of the runner's machine, which a published report must hide.
import { homedir } from "node:os";
import { basename } from "node:path";
import type { BackendOptions } from "../backend/open.ts";
import type { Report } from "../run/results.ts";

/**
 * Matches a path of two or more components. A shorter one, such as /tmp, reveals nothing and exists in every guest too.
 */
const PATH = /(?<![\w/])(?:\.{0,2}\/)[^\s'":/]+(?:\/[^\s'":/]+)+/g;

interface Judged {
  backend: BackendOptions;
  client?: string;
  /** Hidden too, because the guest may be the runner's own machine. */
  scratch?: string;
}

export function publicationOf(subject: string, { backend, client, scratch = "" }: Judged): Report["publication"] {
  const { target, qga, sandboxd, via, viaShell } = backend as Partial<Record<string, string>>;
  const prefix = via ?? viaShell;
  const addresses = [target, qga, sandboxd].filter((address) => address !== undefined);
  const lines = [prefix, client].filter((line) => line !== undefined);
  const paths = [...addresses, ...lines, scratch, process.cwd(), homedir()].flatMap((text) => text.match(PATH) ?? []);
  const hosts = addresses.flatMap(
    (address) => /^(?:https?:\/\/)?(?:[^/]*@)?([^/]+:\d+|[^/:]+\.[^/:]+)(?:\/|$)/.exec(address)?.[1] ?? [],
  );
  const hidden = [...addresses, ...lines.filter((line) => /[\s/]/.test(line)), ...paths, ...hosts];
  // A command line may hold a password, so only its program is named.
  const program = /^\s*([\w./-]+)(?:\s|$)/.exec(prefix ?? "")?.[1];
  const named = prefix === undefined ? subject : `A command prefix${program ? ` (${basename(program)})` : ""}`;
  return {
    subject: client === undefined ? named : "A client",
    hidden: [...new Set(hidden)].sort((a, b) => b.length - a.length),
  };
}
