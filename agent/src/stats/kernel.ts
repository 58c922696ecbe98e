// The kernel's figures, from /proc.
import { readFileSync } from "node:fs";
import type { MessageInitShape } from "@bufbuild/protobuf";
import type { StatsResponseSchema } from "@guestwire/protocol";

/** USER_HZ, which is fixed on x64 and arm64. */
const TICKS_PER_SECOND = 100;

const read = (name: string): string => readFileSync(`/proc/${name}`, "latin1");

export function kernelStats() {
  const memory = read("meminfo");
  const bytes = (name: string): bigint => figure(memory, `${name}:`) * 1024n;
  const stat = read("stat");
  const [user, nice, system, idle, iowait, hard = 0n, soft = 0n, steal] = (/^cpu +(.*)/m.exec(stat)?.[1] ?? "")
    .split(" ")
    .map(BigInt);
  const [load1, load5, load15] = read("loadavg").split(" ").map(Number);
  return {
    uptimeMs: BigInt(Math.round(Number.parseFloat(read("uptime")) * 1000)),
    memory: {
      totalBytes: bytes("MemTotal"),
      availableBytes: bytes("MemAvailable"),
      freeBytes: bytes("MemFree"),
      cachedBytes: bytes("Cached") + bytes("Buffers"),
      swapTotalBytes: bytes("SwapTotal"),
      swapFreeBytes: bytes("SwapFree"),
    },
    cpu: {
      count: stat.match(/^cpu\d/gm)?.length,
      ticksPerSecond: TICKS_PER_SECOND,
      userTicks: user,
      niceTicks: nice,
      systemTicks: system,
      idleTicks: idle,
      iowaitTicks: iowait,
      interruptTicks: hard + soft,
      stealTicks: steal,
    },
    load1,
    load5,
    load15,
    oomKills: figure(read("vmstat"), "oom_kill"),
  } satisfies MessageInitShape<typeof StatsResponseSchema>;
}

/**
 * This process's resident size without RssShmem, which counts only the part of the shared memory that this process has
 * touched.
 */
export function privateResidentBytes(): bigint {
  const status = read("self/status");
  return (figure(status, "RssAnon:") + figure(status, "RssFile:")) * 1024n;
}

function figure(table: string, name: string): bigint {
  return BigInt(new RegExp(`^${name}\\s+(\\d+)`, "m").exec(table)?.[1] ?? 0);
}
