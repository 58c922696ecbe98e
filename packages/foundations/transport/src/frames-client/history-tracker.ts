// Lets a backend detect that it was restored from a snapshot.
//
// The backend gives each connection a name. This process remembers, for each instance id, the names of its connections
// and the last call that is known to have arrived on each. A new connection sends that history with its calls. If the
// backend has the same instance id, but does not know one of those connections or calls, then it has gone back in time.
//
// The table is shared by all clients in the process. So the history is also sent by a client that was created after the
// restore, and by one that connects to a clone.
import type { MessageInitShape } from "@bufbuild/protobuf";
import type { Greeting, HistorySchema } from "@guestwire/protocol";

const MAX_INSTANCES = 16_384;
const MAX_CONNECTIONS_EACH = 16;
/**
 * The most instance ids under which one connection is recorded. Without this bound, one backend could evict all others
 * by changing its id repeatedly.
 */
const MAX_INSTANCES_EACH = 8;
const MAX_NAME_BYTES = 32;
const MAX_INSTANCE_ID_LENGTH = 128;

interface SeenConnection {
  readonly name: Uint8Array;
  arrivedCall: number;
  closed: boolean;
}

/**
 * The connections seen under each instance id. The map is ordered by last addition, and each set has its oldest
 * connection first.
 */
const seenByInstance = new Map<string, Set<SeenConnection>>();

/** Records one connection in the shared table, and holds the history that this connection has to send. */
export class HistoryTracker {
  /** The history to send with each call, until the backend has accepted a call. */
  history: MessageInitShape<typeof HistorySchema> | undefined;
  /** Undefined if the backend gave the connection no name. */
  readonly #entry: SeenConnection | undefined;
  #instanceId: string;
  /** The earlier instance ids under which this connection is recorded. */
  readonly #earlierIds: string[] = [];
  /** The connections in `history` that were already closed, so that their entries are final. */
  #closedInHistory: SeenConnection[];

  constructor({ instanceId, connectionName }: Greeting) {
    const named = connectionName.length > 0 && connectionName.length <= MAX_NAME_BYTES;
    this.#entry = named ? { name: Uint8Array.from(connectionName), arrivedCall: 0, closed: false } : undefined;
    this.#instanceId = instanceId;
    const others = [...(seenByInstance.get(instanceId) ?? [])];
    const connections = others.map(({ name, arrivedCall }) => ({ name, arrivedCall }));
    this.history = others.length > 0 ? { instanceId, connections } : undefined;
    this.#closedInHistory = others.filter(({ closed }) => closed);
    this.register();
  }

  arrived(call: number): void {
    if (this.#entry) this.#entry.arrivedCall = call;
  }

  /**
   * Called when the backend has read the history and kept its instance id. From then on, this connection's entry proves
   * as much as those of the closed connections, which are dropped.
   */
  accepted(): void {
    if (this.#entry) for (const other of this.#closedInHistory) seenByInstance.get(this.#instanceId)?.delete(other);
    this.#closedInHistory = [];
    this.history = undefined;
  }

  /**
   * Called when the backend announces a new instance id. The entries under the old id are kept, because the same
   * snapshot may be restored again.
   */
  renewed(instanceId: string): void {
    const entry = this.#entry;
    if (entry && this.#earlierIds.push(this.#instanceId) >= MAX_INSTANCES_EACH) {
      const oldestId = this.#earlierIds.shift() as string;
      const connections = seenByInstance.get(oldestId);
      if (connections?.delete(entry) && connections.size === 0) seenByInstance.delete(oldestId);
    }
    this.#instanceId = instanceId;
    this.#closedInHistory = [];
    this.register();
  }

  closed(): void {
    if (this.#entry) this.#entry.closed = true;
  }

  /**
   * Adds this connection to the table. It is also called before each call, because other connections may have evicted
   * this one.
   */
  register(): void {
    const instanceId = this.#instanceId;
    if (!this.#entry || instanceId.length > MAX_INSTANCE_ID_LENGTH) return;
    if (seenByInstance.get(instanceId)?.has(this.#entry)) return;
    const connections = (seenByInstance.get(instanceId) ?? new Set()).add(this.#entry);
    // Evict the second oldest. The oldest may be the only connection from before a restore that has not been reported
    // yet.
    const [, secondOldest] = connections;
    if (connections.size > MAX_CONNECTIONS_EACH) connections.delete(secondOldest as SeenConnection);
    seenByInstance.delete(instanceId);
    const [leastRecent] = seenByInstance.set(instanceId, connections).keys();
    if (seenByInstance.size > MAX_INSTANCES) seenByInstance.delete(leastRecent as string);
  }
}
