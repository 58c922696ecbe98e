// The file of a Unix socket that the agent listens on. Every call on its path is made with its user's rights.

import { constants, fchmodSync } from "node:fs";
import {
  AT_FDCWD,
  type ByteString,
  type Credentials,
  Descriptor,
  FileStatus,
  fileCall,
  makeCalls,
  openUnixSocket,
  socketCall,
} from "@guestwire/linux";
import { toByteString } from "../files/byte-strings.ts";
import { FAILED, systemFault } from "../files/path-access.ts";

const OWNER_ONLY = 0o600;

export class SocketFile {
  readonly #bytes: ByteString;

  constructor(
    private readonly path: string,
    private readonly credentials: Credentials | undefined,
  ) {
    this.#bytes = toByteString(path);
  }

  /** Creates the socket file and listens on it. A stale socket file, which no process has open, is replaced. */
  async listen(): Promise<Descriptor> {
    const socket = new Descriptor(openUnixSocket("stream"));
    const bind = (): Promise<number> => this.#attempt(...socketCall.listen(socket.fd, this.#bytes));
    try {
      // The file takes its mode from the socket, so setting it before bind leaves no moment at which the mode is wider.
      fchmodSync(socket.fd, OWNER_ONLY);
      let result = await bind();
      if (result === FAILED.EADDRINUSE && (await this.removeIfStale())) result = await bind();
      if (result >= 0) return socket;
      const reason = result === FAILED.EADDRINUSE ? "a socket that is in use, or another file, is there" : undefined;
      throw systemFault("listen on", this.path, result, reason);
    } catch (error) {
      socket.close();
      throw error;
    }
  }

  /** Returns the device and inode of the socket that is at the path now, or undefined if no socket is there. */
  async identity(): Promise<string | undefined> {
    const status = new FileStatus();
    const result = await this.#attempt(fileCall.status(AT_FDCWD, this.#bytes, false, status));
    return result >= 0 && status.format === constants.S_IFSOCK ? status.identity : undefined;
  }

  /** Removes the file only if it is still that socket, and not something that a program has put in its place. */
  async remove(identity: string): Promise<boolean> {
    return (await this.identity()) === identity && (await this.#attempt(fileCall.unlink(AT_FDCWD, this.#bytes))) >= 0;
  }

  async removeIfStale(): Promise<boolean> {
    const identity = await this.identity();
    if (identity === undefined) return false;
    // The probe is a datagram socket. A live stream socket answers it with EPROTOTYPE, so the server sees no
    // connection.
    const probe = new Descriptor(openUnixSocket("datagram"));
    const result = await this.#attempt(socketCall.connect(probe.fd, this.#bytes));
    probe.close();
    return result === FAILED.ECONNREFUSED && this.remove(identity);
  }

  async #attempt(...calls: Parameters<typeof makeCalls>[0]): Promise<number> {
    return (await makeCalls(calls, this.credentials, "stop")).at(-1) ?? 0;
  }
}
