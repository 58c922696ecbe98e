// What this process has seen of each backend instance. A new connection tells the backend, which so learns that it was
// restored from a snapshot: it has the same instance id, and does not know of a connection or a call that took place.
// All clients in the process share this, so that a client made after the restore, or one of a clone, tells it too.
import type { MessageInitShape } from "@bufbuild/protobuf";
import type { Greeting, HistorySchema } from "@guestwire/protocol";

const MAX_INSTANCES = 16_384;
const MAX_CONNECTIONS_EACH = 16;
/** So that one backend, by changing its id again and again, cannot push all others out. */
const MAX_INSTANCES_EACH = 8;
const MAX_NAME_BYTES = 32;
const MAX_INSTANCE_ID_LENGTH = 128;

interface Known {
  readonly name: Uint8Array;
  arrivedCall: number;
  closed: boolean;
}

/** By instance id, with the one that was added to last at the end. Each set has its oldest connection first. */
const knownUnder = new Map<string, Set<Known>>();

/** One connection's part in that. */
export class Witness {
  /** What each call is to tell, until the backend has accepted one. */
  history: MessageInitShape<typeof HistorySchema> | undefined;
  /** Undefined if the backend gave the connection no name. */
  readonly #known: Known | undefined;
  #instanceId: string;
  /** The earlier instance ids under which this connection is filed. */
  readonly #earlierIds: string[] = [];
  /** Those in `history` that had closed, of which there is no more to tell. */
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

  /** The backend has read the history and kept its instance id, so this connection now stands for the earlier ones. */
  accepted(): void {
    if (this.#known) for (const other of this.#toldWhole) knownUnder.get(this.#instanceId)?.delete(other);
    this.#toldWhole = [];
    this.history = undefined;
  }

  /** What is known under the old id is kept, since the same snapshot may be restored again. */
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

  /** Also before each call, since other connections may have pushed this one out. */
  file(): void {
    const instanceId = this.#instanceId;
    if (!this.#known || instanceId.length > MAX_INSTANCE_ID_LENGTH) return;
    if (knownUnder.get(instanceId)?.has(this.#known)) return;
    const connections = (knownUnder.get(instanceId) ?? new Set()).add(this.#known);
    // The second oldest goes. The oldest may be the only one from before a restore that is yet to be told.
    const [, secondOldest] = connections;
    if (connections.size > MAX_CONNECTIONS_EACH) connections.delete(secondOldest as Known);
    knownUnder.delete(instanceId);
    const [leastRecent] = knownUnder.set(instanceId, connections).keys();
    if (knownUnder.size > MAX_INSTANCES) knownUnder.delete(leastRecent as string);
  }
}
