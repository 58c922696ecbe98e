import { VMError } from "../error.ts";

/** Carries HTTP exchanges to one backend. It is all that the client needs of its platform. */
export interface Link {
  /** Whether a request can still be written while its response is read. */
  readonly duplex: boolean;
  /** Posts to `path` under the target's prefix. The receiver is never called before this returns. */
  open(request: LinkRequest, receiver: Receiver): Exchange;
  /** Says whether the backend declares `resume`. Without it, a pipe's agent is private and is not dialled again. */
  setResumable(resumable: boolean): void;
  close(): Promise<void>;
}

export interface LinkRequest {
  path: string;
  headers: Record<string, string>;
  body: Uint8Array;
  /** More of the request follows, by `write`. */
  keepOpen: boolean;
}

/** Gets `head`, any `data` and `end`, or at any point `fail`. */
export interface Receiver {
  head(status: number, contentType: string): void;
  data(bytes: Uint8Array): void;
  /** The response is whole. */
  end(): void;
  fail(error: VMError): void;
}

export interface Exchange {
  /** Whether any of the request may have left. */
  readonly sent: boolean;
  /** `left` is called when the parts have left, and never if they do not. */
  write(parts: readonly Uint8Array[], left?: () => void): void;
  /** Holds back this response alone. */
  pause(): void;
  resume(): void;
  /** Both end the receiver's calls. `finish` is for a response that is about to end by itself. */
  finish(): void;
  cancel(): void;
}

/** The connection failed, which says nothing about the call on it. */
export class LinkError extends VMError {
  /** Trying again will not help. */
  readonly permanent: boolean;

  constructor(message: string, permanent = false, cause?: unknown) {
    super("UNAVAILABLE", message, {}, { cause });
    this.permanent = permanent;
  }
}
