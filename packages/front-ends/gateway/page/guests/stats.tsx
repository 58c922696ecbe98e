import type { GuestStats } from "@guestwire/client";
import type { VNode } from "preact";
import { useRef } from "preact/hooks";
import { call } from "../api.ts";
import { usePoll } from "../poll.ts";
import { duration, size } from "../wording.ts";

const STATS_EVERY_MS = 3000;

export function Stats({ name }: { name: string }): VNode | null {
  const earlier = useRef({ idle: 0, all: 0 });
  const load = async () => {
    const stats = await call<GuestStats>("GET", `guests/${name}/stats`);
    const { count: _count, ticksPerSecond: _rate, ...ticks } = stats.cpu;
    const now = { idle: ticks.idleTicks + ticks.iowaitTicks, all: Object.values(ticks).reduce((sum, n) => sum + n) };
    const busy = 1 - (now.idle - earlier.current.idle) / (now.all - earlier.current.all);
    earlier.current = now;
    return { ...stats, busy: Math.min(Math.max(busy || 0, 0), 1) };
  };
  const { value } = usePoll(load, STATS_EVERY_MS, name);
  if (!value) return null;
  const { busy, cpu, memory, disks, uptimeMs } = value;
  const disk = disks.find(({ workspace }) => workspace);
  const share = (used: number, total: number) => ({ part: used / total, text: `${size(used)} of ${size(total)}` });
  return (
    <>
      <Gauge label="CPU" part={busy} text={`${Math.round(busy * 100)}% of ${cpu.count}`} />
      <Gauge label="Memory" {...share(memory.totalBytes - memory.availableBytes, memory.totalBytes)} />
      {disk && <Gauge label="Disk" {...share(disk.usedBytes, disk.totalBytes)} />}
      <span class="faint">
        up {duration(uptimeMs)} · load {value.load[0].toFixed(2)}
      </span>
    </>
  );
}

function Gauge({ label, part, text }: { label: string; part: number; text: string }): VNode {
  return (
    <span class="gauge">
      <span class="faint">{label}</span>
      <span>{text}</span>
      <progress aria-label={label} value={Number.isFinite(part) ? part : 0} />
    </span>
  );
}
