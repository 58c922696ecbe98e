import type { Transport } from "@connectrpc/connect";

/** The connection to one backend. It is the only part of the client that depends on the platform, Node or a browser. */
export interface Link {
  /** It must heed the CallWatch in a call's context, and fail calls as `@guestwire/transport/calls` describes. */
  readonly transport: Transport;
  /** Whether a request can still be written while its answer is read. */
  readonly duplex: boolean;
  /**
   * Tells the link whether the backend declares `resume`. If it does not, an agent behind a pipe ends with its
   * connection, so the link must not start another.
   */
  setResumable(resumable: boolean): void;
  close(): Promise<void>;
}
