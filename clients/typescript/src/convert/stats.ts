import type { StatsResponse } from "@guestwire/protocol";
import type { GuestStats } from "../api/stats.ts";
import { brokenReply } from "../error.ts";
import { toTime } from "./records.ts";

type Plain<T> = { [Key in Exclude<keyof T, `$${string}`>]: T[Key] extends bigint ? number : T[Key] };

export function toStats(from: StatsResponse): GuestStats {
  return {
    time: new Date(toTime(from.time) ?? 0),
    uptimeMs: Number(from.uptimeMs),
    memory: plain(from.memory),
    cpu: plain(from.cpu),
    load: [from.load1, from.load5, from.load15],
    oomKills: Number(from.oomKills),
    disks: from.disks.map(plain),
    agent: plain(from.agent),
  };
}

function plain<T extends object>(message: T | undefined): Plain<T> {
  if (!message) throw brokenReply("a part of its statistics is missing");
  const fields = Object.entries(message).filter(([name]) => !name.startsWith("$"));
  return Object.fromEntries(
    fields.map(([name, value]) => [name, typeof value === "bigint" ? Number(value) : value]),
  ) as Plain<T>;
}
