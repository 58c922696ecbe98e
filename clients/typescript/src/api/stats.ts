/** The guest's use of resources. `StatsResponse` in system.proto documents each figure. */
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
  /** CPU time since boot, in clock ticks summed over all CPUs. */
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
  /** The load averages over 1, 5 and 15 minutes. */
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
    /** The pid of the agent's serving process, or 0 if the agent does not report it. */
    pid: number;
    /** How many times the agent's serving process has been replaced. */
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
  /** True if the workspace is on this file system. */
  workspace: boolean;
}
