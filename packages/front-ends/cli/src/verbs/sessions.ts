import type { SessionInfo, VM } from "@guestwire/client";
import { type Command, Option } from "commander";
import { addConnectOptions, type ConnectOptions, withVM } from "../connect.ts";
import { note } from "../exit.ts";
import { addExamples } from "../help.ts";
import { printJson, printTable } from "../print.ts";

export function define(command: Command): void {
  addConnectOptions(command)
    .addOption(new Option("--close <name>", "forget this session; its lines that are running go on").conflicts("json"))
    .option("--json", "print an array with every session")
    .action(async (options: ConnectOptions & { close?: string; json?: boolean }) => {
      const { close: name } = options;
      if (name !== undefined) return withVM(options, (vm) => close(vm, name));
      const sessions = await withVM(options, (vm) => vm.sessions());
      if (options.json) await printJson(sessions);
      else await printTable([["NAME", "USER", "SHELL", "LAST USED", "DIRECTORY"], ...sessions.map(row)]);
    });
  addExamples(command, [
    ["guestwire sessions", "those that exec --session and the SDKs have opened"],
    ["guestwire sessions --close work", "the next exec --session work begins afresh"],
  ]);
}

async function close(vm: VM, name: string): Promise<void> {
  if ((await vm.sessions()).some((session) => session.name === name)) await vm.closeSession(name);
  else note(`nothing was closed: there is no session ${name}`);
}

function row({ name, user, shell, usedAt, cwd }: SessionInfo): string[] {
  return [name, user || "-", shell, usedAt?.replace(/\.\d+/, "") ?? "-", cwd];
}
