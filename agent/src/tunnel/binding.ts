// The address that a reverse listener holds. The keeper has a copy of its sockets, and the shared memory a record of
// it, so that the next serving process goes on listening and knows which file to remove.
import { type Credentials, Descriptor, stopListening } from "@guestwire/linux";
import type { HeldDescriptors } from "../keeper/descriptors.ts";
import type { SharedValues } from "../memory/values.ts";
import { connectionFault } from "./endpoint.ts";
import { listenOnPort } from "./loopback.ts";
import { SocketFile } from "./socket-file.ts";

const KEY_PREFIX = "listener/";

export type ListenAddress = { port: number } | { path: string };

/** It is a part of SHARED_FORMAT. */
interface StoredBinding {
  address: ListenAddress;
  /** Whose rights the socket file is made and removed with. */
  credentials?: Credentials;
  /** Of the socket file, once it is made. */
  identity?: string;
  /** Under which the keeper holds the sockets. */
  keys: number[];
}

export interface BindingStore {
  values: SharedValues;
  descriptors: HeldDescriptors;
  /** The keeper's keys that no listener has. When they run out, a listener ends with its serving process. */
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

  /** Those of the last serving process. One with no sockets only needs to be closed. */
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

  /** Once it is open, a port here is never 0. */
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
      // Stored first, so that a kill just after the file is made does not leave it behind.
      this.#save();
      const file = new SocketFile(address.path, credentials);
      this.sockets = [
        await file.listen().catch((error) => Promise.reject(connectionFault("listen on", address, error))),
      ];
      stored.identity = await file.identity();
    }
    this.#giveToKeeper();
  }

  /** Connections are refused as soon as this is called. It never fails. */
  async close(): Promise<void> {
    const { values, descriptors, freeKeys } = this.store;
    const { address, credentials, identity, keys } = this.#stored;
    // Stored first, so that a successor does not take the stopped sockets for a listener.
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
      // While the socket is open, no other file can get its inode's number.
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
    // The keeper gets them first: a key may still stand for a socket of the listener that last had it.
    if (keys.length > 0) descriptors.hold(this.sockets.map(({ fd }, index) => [keys[index] as number, fd]));
    this.#stored.keys = keys;
    this.#save();
  }

  #save(): void {
    this.store.values.set(KEY_PREFIX + this.id, this.#stored);
  }
}
