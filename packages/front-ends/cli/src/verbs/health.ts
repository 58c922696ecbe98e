import type { Command } from "commander";
import { withVM } from "../connect.ts";
import { addExamples } from "../help.ts";
import { printFields, printJson } from "../print.ts";
import { addTargetOptions, type TargetOptions } from "../target.ts";
import { parseDuration } from "../values.ts";

export function define(command: Command): void {
  addTargetOptions(command)
    .option("--wait <duration>", "keep trying this long, for a guest that is booting", parseDuration)
    .option("--json", "print all that the agent reports, with its limits")
    .action(async (options: TargetOptions & { wait?: number; json?: boolean }) => {
      const info = await withVM(options, async (vm) => vm.info, options.wait ?? 0);
      if (options.json) return printJson(info);
      await printFields([
        ["status", "ok"],
        ["agent", `${info.name} ${info.version}, protocol revision ${info.protocolRevision}`],
        ["instance", info.instanceId],
        ["kernel", `${info.kernelRelease} ${info.machine}`],
        ["workspace", info.defaults.workspace],
        ["user", info.defaults.user],
        ["expires", info.defaults.expiresAt],
        ["tree tracking", info.treeTracking],
        ["capabilities", info.capabilities.join(" ")],
      ]);
    });
  addExamples(command, [
    ["guestwire health --target hvsock:/run/vm1/v.sock --wait 30s", "wait for a guest to boot"],
    ["guestwire health --json | jq .limits", "the limits in force"],
  ]);
}
