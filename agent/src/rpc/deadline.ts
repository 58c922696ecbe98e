// A caller's deadline for a call. Connect hands it to one timer, and Node fires a timer of 25 days or more at once.
const LONGEST_TIMER_MS = 2 ** 31 - 1;
const GRPC_UNITS_MS: Readonly<Record<string, number>> = { H: 3_600_000, M: 60_000, S: 1000, m: 1, u: 1e-3, n: 1e-6 };

/** Removes the protocol's timeout header and returns its value. One that is not valid is left for Connect to refuse. */
export function takeTimeoutMs(header: Headers, isGrpc: boolean): number | undefined {
  const name = isGrpc ? "grpc-timeout" : "connect-timeout-ms";
  const [, count, unit = "m"] = (isGrpc ? /^(\d{1,8})([HMSmun])$/ : /^(\d{1,10})$/).exec(header.get(name) ?? "") ?? [];
  if (count === undefined) return undefined;
  header.delete(name);
  return Number(count) * (GRPC_UNITS_MS[unit] as number);
}

/** Calls `expire` after any length of time, and at once if that is none. Returns what cancels it. */
export function setDeadline(timeoutMs: number, expire: () => void): () => void {
  let timer: NodeJS.Timeout | undefined;
  const wait = (leftMs: number): void => {
    if (leftMs <= 0) expire();
    else timer = setTimeout(wait, Math.min(leftMs, LONGEST_TIMER_MS), leftMs - LONGEST_TIMER_MS);
  };
  wait(timeoutMs);
  return () => clearTimeout(timer);
}
