// Adds up the CPU time that each part of the soak has used, from /proc.
import { readFileSync } from "node:fs";

/** Linux reports CPU time in hundredths of a second, whatever its own clock rate is. */
const TICK_MS = 10;

export interface CpuMs {
  /** The soak's own process: its clients, relays and checks. */
  harness: number;
  gateway: number;
  "serving process": number;
  keeper: number;
  programs: number;
}

export interface Pids {
  gateway: number;
  servingProcess: number;
  keeper: number;
}

export class CpuMeter {
  /** The time of each process that was killed, by its pid. */
  readonly #killedMs = { gateway: new Map<number, number>(), servingProcess: new Map<number, number>() };

  constructor(private readonly pids: () => Pids) {}

  /** To be called just before a process is killed, while /proc still shows its time. */
  beforeKill(which: "gateway" | "servingProcess", pid: number): void {
    try {
      this.#killedMs[which].set(pid, timesOf(pid).ownMs);
    } catch {
      // An earlier attempt to kill the process has taken effect just now, and its time was noted then.
    }
  }

  read(): CpuMs {
    const { gateway, servingProcess, keeper } = this.pids();
    const keeperTimes = timesOf(keeper);
    const sum = (times: Map<number, number>): number => [...times.values()].reduce((total, ms) => total + ms, 0);
    return {
      harness: timesOf(process.pid).ownMs,
      gateway: sum(this.#killedMs.gateway) + timesOf(gateway).ownMs,
      "serving process": sum(this.#killedMs.servingProcess) + timesOf(servingProcess).ownMs,
      keeper: keeperTimes.ownMs,
      // The keeper reaps the programs, and also each serving process that was killed.
      programs: keeperTimes.reapedMs - sum(this.#killedMs.servingProcess),
    };
  }
}

function timesOf(pid: number): { ownMs: number; reapedMs: number } {
  const stat = readFileSync(`/proc/${pid}/stat`, "latin1");
  // These are fields 14 to 17 of proc(5). The second field is the process's name, which may hold spaces.
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  const [user = 0, system = 0, reapedUser = 0, reapedSystem = 0] = fields.slice(11, 15).map(Number);
  return { ownMs: (user + system) * TICK_MS, reapedMs: (reapedUser + reapedSystem) * TICK_MS };
}
