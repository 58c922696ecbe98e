// What a page for strangers must not say of the machine that ran the suite.
import { homedir } from "node:os";
import { basename } from "node:path";
import type { BackendOptions } from "../backend/open.ts";
import type { Report } from "../run/results.ts";

/** A path of two names or more. One as short as /tmp tells nothing, and every guest has it too. */
const PATH = /(?<![\w/])(?:\.{0,2}\/)[^\s'":/]+(?:\/[^\s'":/]+)+/g;

interface Judged {
  backend: BackendOptions;
  client?: string;
  /** The guest may be this machine. */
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
