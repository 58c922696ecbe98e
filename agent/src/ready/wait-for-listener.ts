// Waits until a program's server accepts connections. A successful connection alone proves nothing: the server of an
// earlier run may still hold the port, while this program is about to die of EADDRINUSE. So the processes that hold the
// listening socket are checked too, and one of them must be no older than the program.
import type { Call } from "../call.ts";
import type { Execution } from "../engine/execution.ts";
import { readStat } from "../os/proc.ts";
import { connectTo, type Endpoint, isNotListeningYet, signalOf } from "../tunnel/endpoint.ts";
import { ageOfHolders } from "./holders.ts";
import { listenersAt, type Reached } from "./listeners.ts";
import { hasEnded, hasSucceeded, Sleeper, settle } from "./program.ts";

const POLL_MS = 25;
/**
 * The poll interval while an old server holds the port. Inspecting its processes costs more than a refused connection.
 */
const OLD_LISTENER_POLL_MS = 200;
/** The timeout of one attempt. A connection to a listener whose queue is full hangs. */
const CONNECT_MS = 500;

export async function waitForListener(
  execution: Execution,
  endpoint: Endpoint,
  waitMs: number,
  call: Call,
): Promise<{ ready: boolean; ended: boolean }> {
  const deadline = performance.now() + waitMs;
  const sleeper = new Sleeper(execution, call);
  const probe = new Probe(execution, endpoint, signalOf(call));
  const hasFailed = (): boolean => hasEnded(execution) && !hasSucceeded(execution);
  while (!call.closed) {
    // This is read before the probe, so that a program that exits with code 0 is always probed once more afterwards.
    const ended = hasEnded(execution);
    if (!hasFailed() && (await probe.answers()) && !hasFailed()) return { ready: true, ended: false };
    if (ended) {
      await settle(execution, call);
      return { ready: false, ended };
    }
    const leftMs = deadline - performance.now();
    if (leftMs <= 0 && !hasEnded(execution)) break;
    const pauseMs = probe.seesOldListener ? OLD_LISTENER_POLL_MS : POLL_MS;
    await sleeper.sleep(Math.min(pauseMs, leftMs), () => hasEnded(execution));
  }
  return { ready: false, ended: false };
}

class Probe {
  /**
   * A listener that belongs to an older server. Once found, it is watched through /proc and is sent no more
   * connections.
   */
  #oldListener: { reached: Reached; inodes: Set<string> } | undefined;

  constructor(
    private readonly execution: Execution,
    private readonly endpoint: Endpoint,
    private readonly signal: AbortSignal,
  ) {}

  get seesOldListener(): boolean {
    return this.#oldListener !== undefined;
  }

  async answers(): Promise<boolean> {
    if (hasSucceeded(this.execution)) return (await this.#connect()) !== undefined;
    const watched = this.#oldListener;
    const reached = watched?.reached ?? (await this.#connect());
    const { pid } = this.execution.record;
    // The program has no entry in /proc before it starts, or between its exit and the report of that.
    const program = reached && pid !== undefined ? readStat(pid) : undefined;
    if (!reached || !program) return false;
    const inodes = await listenersAt(reached);
    const age = await ageOfHolders(inodes, program, watched?.inodes ?? new Set());
    this.#oldListener = age === "old" ? { reached, inodes: new Set(inodes) } : undefined;
    if (age === "old" || watched) return false;
    // If no process was found that holds the socket, the connection may have reached an old server that has exited
    // since. A second connection rules that out.
    return age === "new" || (await this.#connect()) !== undefined;
  }

  async #connect(): Promise<Reached | undefined> {
    const { endpoint, signal } = this;
    const attempt = new AbortController();
    const giveUp = (): void => attempt.abort();
    const timer = setTimeout(giveUp, CONNECT_MS);
    signal.addEventListener("abort", giveUp);
    try {
      const socket = await connectTo(endpoint, attempt.signal);
      const address = socket.remoteAddress;
      socket.destroy();
      // A connection that was reset at once no longer has a remote address.
      return "path" in endpoint ? endpoint : { address: address ?? endpoint.host ?? "127.0.0.1", port: endpoint.port };
    } catch (error) {
      if (attempt.signal.aborted || isNotListeningYet(error)) return undefined;
      throw error;
    } finally {
      clearTimeout(timer);
      signal.removeEventListener("abort", giveUp);
    }
  }
}
