import { readTokenFile } from "@guestwire/transport/settings-files";
import type { Command } from "commander";
import { withVM } from "../connect.ts";
import { addExamples } from "../help.ts";
import { printLine } from "../print.ts";
import { addTargetOptions, type TargetOptions } from "../target.ts";

export function define(command: Command): void {
  addTargetOptions(command)
    .option("--set-clock", "set the guest's clock to this machine's")
    .option("--new-token-file <file>", "a file that holds the token which every later call needs")
    .action(async (options: TargetOptions & { setClock?: boolean; newTokenFile?: string }) => {
      const token = options.newTokenFile === undefined ? undefined : readTokenFile(options.newTokenFile);
      const info = await withVM(options, (vm) =>
        vm.restored({ token, clock: options.setClock ? new Date() : undefined }),
      );
      await printLine(info.instanceId);
    });
  addExamples(command, [
    ["guestwire restored --target hvsock:/run/vm2/v.sock --set-clock", "prints the guest's new instance id"],
  ]);
}
