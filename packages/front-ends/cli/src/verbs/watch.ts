import { once } from "node:events";
import type { FileEvent, VM } from "@guestwire/client";
import type { Command } from "commander";
import { addConnectOptions, type ConnectOptions, withVM } from "../connect.ts";
import { note } from "../exit.ts";
import { addExamples } from "../help.ts";
import { printJson, printLine } from "../print.ts";
import { interruptibly } from "../signals.ts";
import { collect } from "../values.ts";

interface Options extends ConnectOptions {
  recursive?: boolean;
  exclude?: string[];
  cursor?: string;
  user?: string;
  json?: boolean;
}

export function define(command: Command): void {
  addConnectOptions(command)
    .argument("<path>", "a folder or a file in the guest")
    .option("-r, --recursive", "also watch every folder below, those that appear later included")
    .option("--exclude <glob>", "leave out what matches, and all that is in it (repeatable)", collect)
    .option("--cursor <cursor>", "go on after this event of an earlier watch, or begin with overflow")
    .option("-u, --user <user>", "see only what this user may read: a name or uid, with an optional :group")
    .option("--json", "print each event as an object, with its cursor")
    .action((path: string, options: Options) =>
      withVM(options, (vm) =>
        // The race lets a signal end the verb even while a reader holds up the output. Disconnecting then ends the watch.
        interruptibly(
          async (signal) => void (await Promise.race([printEvents(vm, path, options), once(signal, "abort")])),
        ),
      ),
    );
  addExamples(command, [
    ["guestwire watch -r app --exclude node_modules", "print each change under app, until Ctrl-C"],
    ["guestwire watch build.log --json", "one file, for a script"],
  ]);
}

async function printEvents(vm: VM, path: string, { recursive, exclude, cursor, user, json }: Options): Promise<void> {
  const expanded = await vm.files.expandHome(path, { user });
  const watch = await vm.files.watch(expanded, { recursive, exclude, cursor, user });
  // A script waits for this line before it makes a change.
  note(`watching ${JSON.stringify(path)}`);
  for await (const event of watch) await (json ? printJson(toJson(event)) : printLine(toLine(event)));
}

function toLine({ type, path, isDirectory }: FileEvent): string {
  return `${type} ${path}${isDirectory && path !== "." ? "/" : ""}`;
}

function toJson({ pathBytes, ...event }: FileEvent): object {
  return { ...event, pathBytes: pathBytes && Buffer.from(pathBytes).toString("base64") };
}
