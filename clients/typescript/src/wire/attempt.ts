import type { DescMessage, DescMethod, MessageInitShape } from "@bufbuild/protobuf";
import { CallWatch } from "@guestwire/transport/calls";
import type { Deferred } from "../waiting.ts";

/**
 * The most that a message may hold beside its data: a record with the largest arguments, environment and lists of
 * processes.
 */
const MAX_RECORD_BYTES = 8 * 1024 * 1024;

/** One attempt at a call. Each repeat is a new `Attempt`. */
export class Attempt<In extends DescMessage = DescMessage, Out extends DescMessage = DescMessage> {
  readonly watch: CallWatch;
  /** How long the backend has been silent. The attempt fails when this passes `patienceMs`. */
  waitedMs = 0;
  /** For a unary call: the backend has begun to send a successful answer. */
  answerBegan = false;
  /** Set while the stream's reader has paused it. */
  pause: Deferred<void> | undefined;

  constructor(
    readonly method: DescMethod & { input: In; output: Out },
    /** For a bidirectional call, its first message. */
    readonly request: MessageInitShape<In>,
    readonly signal: AbortSignal | undefined,
    /** For a unary call, how long the answer may take. For a stream, how long it may be silent. */
    public patienceMs: number,
    /** How much a message of the answer may hold beside a record. */
    dataBytes = 0,
  ) {
    this.watch = new CallWatch(MAX_RECORD_BYTES + dataBytes);
  }

  resume(): void {
    this.pause?.resolve();
    this.pause = undefined;
  }

  /** Fails the call with `reason`, also while it is paused. */
  cancel(reason: Error): void {
    this.watch.cancel(reason);
    this.resume();
  }
}
