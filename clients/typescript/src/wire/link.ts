import type { Transport } from "@connectrpc/connect";

/** The way to one backend. It is all that the client needs of its platform. */
export interface Link {
  /** It must heed the CallWatch in a call's context, and fail calls as `@guestwire/transport/calls` describes. */
  readonly transport: Transport;
  /** Whether a request can still be written while its answer is read. */
  readonly duplex: boolean;
  /** Says whether the backend declares `resume`. Without it, a pipe's agent is private and is not dialled again. */
  setResumable(resumable: boolean): void;
  close(): Promise<void>;
}
