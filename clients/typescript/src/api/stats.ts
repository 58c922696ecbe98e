/** `StatsResponse` in system.proto says what each figure means. */
export interface GuestStats {
  /** The guest's wall clock. */
  time: Date;
  uptimeMs: number;
  memory: {
    totalBytes: number;
    availableBytes: number;
    freeBytes: number;
    cachedBytes: number;
    swapTotalBytes: number;
    swapFreeBytes: number;
  };
  /** Ticks since the boot, summed over the CPUs. */
  cpu: {
    count: number;
    ticksPerSecond: number;
    userTicks: number;
    niceTicks: number;
    systemTicks: number;
    idleTicks: number;
    iowaitTicks: number;
    interruptTicks: number;
    stealTicks: number;
  };
  /** Over 1, 5 and 15 minutes. */
  load: [number, number, number];
  oomKills: number;
  disks: DiskStats[];
  agent: {
    uptimeMs: number;
    residentBytes: number;
    budgetUsedBytes: number;
    running: number;
    finished: number;
    connections: number;
    uploads: number;
    tunnels: number;
    /** The serving process. 0 from an agent that does not tell. */
    pid: number;
    /** How many serving processes came before it. */
    restarts: number;
  };
}

export interface DiskStats {
  path: string;
  type: string;
  totalBytes: number;
  usedBytes: number;
  availableBytes: number;
  totalInodes: number;
  freeInodes: number;
  /** The workspace is on it. */
  workspace: boolean;
}
