import type { SyncOptions, SyncResult, VM } from "@guestwire/client";
import { type Command, Option } from "commander";
import { addConnectOptions, type ConnectOptions, withVM } from "../connect.ts";
import { escapeControls } from "../escape-controls.ts";
import { note } from "../exit.ts";
import { addExamples } from "../help.ts";
import { printJson, write } from "../print.ts";
import { interruptibly } from "../signals.ts";
import { sizeText } from "../size-text.ts";
import { collect } from "../values.ts";

const PREFIX = "guest:";

interface Options extends ConnectOptions, Omit<SyncOptions, "direction" | "signal"> {
  watch?: boolean;
  json?: boolean;
}

export function define(command: Command): void {
  addConnectOptions(command)
    .argument("<source>", `a folder or a file: ${PREFIX}PATH, or a path on this machine`)
    .argument("<destination>", "on the other side: the folder that is to hold what the source holds")
    .option("--no-gitignore", "also send what git would ignore")
    .option("--exclude <pattern>", "leave out what this line of a .gitignore would (repeatable)", collect)
    .option("--delete", "remove what only the destination has, unless it is excluded or ignored")
    .option("-n, --dry-run", "print what would be done, and change nothing")
    .option("-c, --checksum", "compare the content even of files with the same size and time")
    .addOption(new Option("-w, --watch", "sync again at every change of the source, until Ctrl-C").conflicts("dryRun"))
    .option("-u, --user <user>", "act with this user's rights in the guest: a name or uid, with an optional :group")
    .option("--json", "print the result of each sync as an object")
    .action((source: string, destination: string, options: Options) => {
      if (source.startsWith(PREFIX) === destination.startsWith(PREFIX))
        throw new Error(`give a source and a destination, with ${PREFIX} before exactly one of them`);
      return withVM(options, (vm) => interruptibly((signal) => sync(vm, [source, destination], options, signal)));
    });
  addExamples(command, [
    ["guestwire sync . guest:app", "this checkout, to /workspace/app"],
    ["guestwire sync --watch --delete . guest:app", "and every later change"],
    ["guestwire sync guest:app/dist ./site", "what a build has changed, back out"],
  ]);
}

async function sync({ files }: VM, given: [string, string], cliOptions: Options, signal: AbortSignal): Promise<void> {
  const { gitignore, exclude, dryRun, checksum, user, watch, json } = cliOptions;
  const direction = given[0].startsWith(PREFIX) ? "out" : "in";
  const options = { direction, gitignore, exclude, delete: cliOptions.delete, checksum, user, signal } as const;
  const resolve = async (path: string): Promise<string> => {
    if (!path.startsWith(PREFIX)) return path;
    // "~" becomes "~/.", which can only be a folder. Were the home a file, the guest would choose its name on the host.
    return files.expandHome(path.slice(PREFIX.length).replace(/^~\/*$/, "~/.") || ".", { user, signal });
  };
  const [source, destination] = [await resolve(given[0]), await resolve(given[1])];
  const print = (result: SyncResult): Promise<void> => (json ? printJson(result) : printResult(result, dryRun));
  if (!watch) return print(await files.sync(source, destination, { ...options, dryRun }));
  for await (const result of files.keepInSync(source, destination, options)) await print(result);
}

async function printResult({ sent, updated, deleted, skipped, bytes }: SyncResult, dryRun = false): Promise<void> {
  const lists = Object.entries({ deleted, updated, sent });
  await write(
    "stdout",
    lists.flatMap(([done, paths]) => paths.map((path) => `${done} ${escapeControls(path)}\n`)).join(""),
  );
  for (const path of skipped) note(`skipped ${escapeControls(path)}: it is not a file, a folder or a link`);
  const counts = `${sent.length} sent (${sizeText(bytes)}), ${updated.length} updated, ${deleted.length} deleted`;
  if (lists.every(([, paths]) => paths.length === 0)) note("already in sync");
  else note(dryRun ? `${counts}, in a dry run that changed nothing` : counts);
}
