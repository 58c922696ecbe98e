import { setTimeout } from "node:timers/promises";
import type { GuestStats } from "@guestwire/client";
import { type Command, InvalidArgumentError } from "commander";
import { addConnectOptions, type ConnectOptions, withVM } from "../connect.ts";
import { addExamples } from "../help.ts";
import { printFields, printJson, write } from "../print.ts";
import { durationText } from "../record-text.ts";
import { sizeText } from "../size-text.ts";
import { parseDuration } from "../values.ts";

const DEFAULT_INTERVAL_MS = 2000;
const CLEAR_SCREEN = "\x1b[H\x1b[2J";

export function define(command: Command): void {
  addConnectOptions(command)
    .option("--watch [interval]", "read again and again, until interrupted (default: every 2s)", parseInterval)
    .option("--json", "print each read as one line, with the raw ticks")
    .action((options: ConnectOptions & { watch?: number | true; json?: boolean }) =>
      withVM(options, async (vm) => {
        for (let last: GuestStats | undefined; ; ) {
          const stats = await vm.stats();
          if (options.watch && !options.json)
            await write("stdout", process.stdout.isTTY ? CLEAR_SCREEN : last ? "\n" : "");
          await (options.json ? printJson(stats) : printStats(stats, last));
          if (!options.watch) return;
          last = stats;
          await setTimeout(options.watch === true ? DEFAULT_INTERVAL_MS : options.watch);
        }
      }),
    );
  addExamples(command, [
    ["guestwire stats --watch", "keep an eye on a build"],
    ["guestwire stats --json | jq .memory.availableBytes", "one figure, for a script"],
  ]);
}

function parseInterval(text: string): number {
  const ms = parseDuration(text);
  if (ms < 1 || ms > 86_400_000) throw new InvalidArgumentError("Give an interval from 1ms to 1d.");
  return ms;
}

function printStats(
  { uptimeMs, cpu, load, memory, oomKills, disks, agent }: GuestStats,
  last: GuestStats | undefined,
): Promise<void> {
  const use = (used: number, total: number): string => `${sizeText(used)} of ${sizeText(total)}`;
  const { running, finished, connections, uploads, tunnels } = agent;
  return printFields([
    ["uptime", durationText(uptimeMs)],
    ["cpu", `${cpu.count}, ${busyText(cpu, last && last.uptimeMs <= uptimeMs ? last.cpu : undefined)}`],
    ["load", load.map((each) => each.toFixed(2)).join(" ")],
    [
      "memory",
      `${use(memory.totalBytes - memory.availableBytes, memory.totalBytes)}, ${sizeText(memory.availableBytes)} available`,
    ],
    ["swap", memory.swapTotalBytes > 0 && use(memory.swapTotalBytes - memory.swapFreeBytes, memory.swapTotalBytes)],
    ["oom kills", oomKills],
    ...disks.map((disk): [string, string] => [
      "disk",
      `${disk.path} (${disk.type}${disk.workspace ? ", workspace" : ""}): ${use(disk.usedBytes, disk.totalBytes)}, ${sizeText(disk.availableBytes)} available`,
    ]),
    [
      "agent",
      `up ${durationText(agent.uptimeMs)}, ${sizeText(agent.residentBytes)} resident, ${sizeText(agent.budgetUsedBytes)} of its budget in use`,
    ],
    ["agent pid", agent.pid > 0 && `${agent.pid}, restarts ${agent.restarts}`],
    ["executions", `${running} running, ${finished} finished`],
    ["open", `connections ${connections}, uploads ${uploads}, tunnels ${tunnels}`],
  ]);
}

function busyText(now: GuestStats["cpu"], before: GuestStats["cpu"] | undefined): string {
  const since = (name: keyof typeof now): number => Math.max(0, now[name] - (before?.[name] ?? 0));
  const busy = since("userTicks") + since("niceTicks") + since("systemTicks") + since("interruptTicks");
  const all = busy + since("idleTicks") + since("iowaitTicks") + since("stealTicks");
  return `${Math.round((100 * busy) / Math.max(1, all))}% busy${before ? "" : " since the boot"}`;
}
