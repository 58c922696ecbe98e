// The listening sockets of one reverse tunnel. The keeper holds copies of them, and the shared memory holds a record of
// them, so that the next serving process keeps listening and knows which socket file to remove.
import { type Credentials, Descriptor, stopListening } from "@guestwire/linux";
import type { HeldDescriptors } from "../keeper/descriptors.ts";
import type { SharedValues } from "../memory/values.ts";
import { connectionFault } from "./endpoint.ts";
import { listenOnPort } from "./loopback.ts";
import { SocketFile } from "./socket-file.ts";

const KEY_PREFIX = "listener/";

export type ListenAddress = { port: number } | { path: string };

/** The stored record. Its keys are part of SHARED_FORMAT. */
interface StoredBinding {
  address: ListenAddress;
  /** The user with whose rights the socket file is created and removed. */
  credentials?: Credentials;
  /** The socket file's device and inode, once it has been created. */
  identity?: string;
  /** The keys under which the keeper holds the sockets. */
  keys: number[];
}

export interface BindingStore {
  values: SharedValues;
  descriptors: HeldDescriptors;
  /**
   * The keeper's keys that no listener is using. If they run out, a new listener does not survive its serving process.
   */
  freeKeys: Set<number>;
}

export class Binding {
  sockets: Descriptor[] = [];
  readonly #stored: StoredBinding;

  constructor(
    private readonly store: BindingStore,
    readonly id: string,
    stored: Partial<StoredBinding> & { address: ListenAddress },
  ) {
    this.#stored = { keys: [], ...stored };
  }

  /**
   * Restores the bindings of the previous serving process. One that has no sockets was half open or half closed, and
   * must be closed.
   */
  static inherited(store: BindingStore): Binding[] {
    return store.values.entries<StoredBinding>(KEY_PREFIX).map(([name, stored]) => {
      const binding = new Binding(store, name.slice(KEY_PREFIX.length), stored);
      for (const key of stored.keys) {
        store.freeKeys.delete(key);
        const fd = store.descriptors.claim(key);
        if (fd !== undefined) binding.sockets.push(new Descriptor(fd));
      }
      return binding;
    });
  }

  /** Once the binding is open, this has the actual port, even if port 0 was requested. */
  get address(): ListenAddress {
    return this.#stored.address;
  }

  async open(credentials: Credentials | undefined): Promise<void> {
    const stored = this.#stored;
    const { address } = stored;
    if ("port" in address) {
      const { port, sockets } = listenOnPort(address.port);
      stored.address = { port };
      this.sockets = sockets;
    } else {
      stored.credentials = credentials && { uid: credentials.uid, gid: credentials.gid, groups: credentials.groups };
      // The record is stored first, so that a kill just after the file is created does not leave the file behind.
      this.#save();
      const file = new SocketFile(address.path, credentials);
      this.sockets = [
        await file.listen().catch((error) => Promise.reject(connectionFault("listen on", address, error))),
      ];
      stored.identity = await file.identity();
    }
    this.#giveToKeeper();
  }

  /** Connections are refused from the moment this is called. It never rejects. */
  async close(): Promise<void> {
    const { values, descriptors, freeKeys } = this.store;
    const { address, credentials, identity, keys } = this.#stored;
    // The record is updated first, so that the next serving process does not mistake the stopped sockets for a live
    // listener.
    this.#stored.keys = [];
    this.#save();
    for (const socket of this.sockets) {
      socket.whenReadable(undefined);
      stopListening(socket.fd);
    }
    for (const key of keys) {
      descriptors.drop(key, "now");
      freeKeys.add(key);
    }
    if ("path" in address) {
      const file = new SocketFile(address.path, credentials);
      // While the socket is open, no other file can reuse its inode number, so the identity is reliable.
      const stillOpen = identity !== undefined && this.sockets.length > 0;
      await (stillOpen ? file.remove(identity) : file.removeIfStale()).catch(() => {});
    }
    for (const socket of this.sockets) socket.close();
    values.delete(KEY_PREFIX + this.id);
  }

  #giveToKeeper(): void {
    const { descriptors, freeKeys } = this.store;
    const keys = freeKeys.size < this.sockets.length ? [] : [...freeKeys].slice(0, this.sockets.length);
    for (const key of keys) freeKeys.delete(key);
    // The keeper gets the sockets before the record names their keys, because a key may still hold a socket of the
    // listener that last used it.
    if (keys.length > 0) descriptors.hold(this.sockets.map(({ fd }, index) => [keys[index] as number, fd]));
    this.#stored.keys = keys;
    this.#save();
  }

  #save(): void {
    this.store.values.set(KEY_PREFIX + this.id, this.#stored);
  }
}
