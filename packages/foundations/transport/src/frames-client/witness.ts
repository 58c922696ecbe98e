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

interface Known {
  readonly name: Uint8Array;
  arrivedCall: number;
  closed: boolean;
}

/**
 * The connections seen under each instance id. The map is ordered by last addition, and each set has its oldest
 * connection first.
 */
const knownUnder = new Map<string, Set<Known>>();

/** Records one connection in the shared table, and holds the history that this connection has to send. */
export class Witness {
  /** The history to send with each call, until the backend has accepted a call. */
  history: MessageInitShape<typeof HistorySchema> | undefined;
  /** Undefined if the backend gave the connection no name. */
  readonly #known: Known | undefined;
  #instanceId: string;
  /** The earlier instance ids under which this connection is recorded. */
  readonly #earlierIds: string[] = [];
  /** The connections in `history` that were already closed, so that their entries are final. */
  #toldWhole: Known[];

  constructor({ instanceId, connectionName }: Greeting) {
    const named = connectionName.length > 0 && connectionName.length <= MAX_NAME_BYTES;
    this.#known = named ? { name: Uint8Array.from(connectionName), arrivedCall: 0, closed: false } : undefined;
    this.#instanceId = instanceId;
    const others = [...(knownUnder.get(instanceId) ?? [])];
    const connections = others.map(({ name, arrivedCall }) => ({ name, arrivedCall }));
    this.history = others.length > 0 ? { instanceId, connections } : undefined;
    this.#toldWhole = others.filter(({ closed }) => closed);
    this.file();
  }

  arrived(call: number): void {
    if (this.#known) this.#known.arrivedCall = call;
  }

  /**
   * Called when the backend has read the history and kept its instance id. From then on, this connection's entry proves
   * as much as those of the closed connections, which are dropped.
   */
  accepted(): void {
    if (this.#known) for (const other of this.#toldWhole) knownUnder.get(this.#instanceId)?.delete(other);
    this.#toldWhole = [];
    this.history = undefined;
  }

  /**
   * Called when the backend announces a new instance id. The entries under the old id are kept, because the same
   * snapshot may be restored again.
   */
  renewed(instanceId: string): void {
    const known = this.#known;
    if (known && this.#earlierIds.push(this.#instanceId) >= MAX_INSTANCES_EACH) {
      const oldestId = this.#earlierIds.shift() as string;
      const connections = knownUnder.get(oldestId);
      if (connections?.delete(known) && connections.size === 0) knownUnder.delete(oldestId);
    }
    this.#instanceId = instanceId;
    this.#toldWhole = [];
    this.file();
  }

  closed(): void {
    if (this.#known) this.#known.closed = true;
  }

  /**
   * Adds this connection to the table. It is also called before each call, because other connections may have evicted
   * this one.
   */
  file(): void {
    const instanceId = this.#instanceId;
    if (!this.#known || instanceId.length > MAX_INSTANCE_ID_LENGTH) return;
    if (knownUnder.get(instanceId)?.has(this.#known)) return;
    const connections = (knownUnder.get(instanceId) ?? new Set()).add(this.#known);
    // Evict the second oldest. The oldest may be the only connection from before a restore that has not been reported
    // yet.
    const [, secondOldest] = connections;
    if (connections.size > MAX_CONNECTIONS_EACH) connections.delete(secondOldest as Known);
    knownUnder.delete(instanceId);
    const [leastRecent] = knownUnder.set(instanceId, connections).keys();
    if (knownUnder.size > MAX_INSTANCES) knownUnder.delete(leastRecent as string);
  }
}
