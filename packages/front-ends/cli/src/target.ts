import { type Command, Option } from "commander";

export interface TargetOptions {
  target?: string;
  tokenFile?: string;
}

const FORMS = "vsock:CID[:PORT], hvsock:/path[:PORT], unix:/path, http(s)://host:port, command:STRING or local:";

/** Adds `--target` and `--token-file`. */
export function addTargetOptions(command: Command): Command {
  return command
    .addOption(new Option("--target <address>", `the agent: ${FORMS}`).env("GUESTWIRE_TARGET"))
    .option("--token-file <file>", "a file that holds the bearer token (default: the value of GUESTWIRE_TOKEN)");
}

/** There is no default: a forgotten target must never run a command on the host. */
export function targetOf(options: TargetOptions): string {
  if (!options.target) throw new Error(`no target: give --target or set GUESTWIRE_TARGET to ${FORMS}`);
  // A variable that came from a file with CRLF line ends has a trailing CR.
  return options.target.replace(/\r$/, "");
}

export async function tokenOf(options: TargetOptions): Promise<string | undefined> {
  if (options.tokenFile === undefined) return process.env.GUESTWIRE_TOKEN?.trim() || undefined;
  const { readTokenFile } = await import("@guestwire/transport/settings-files");
  return readTokenFile(options.tokenFile);
}
