import { FileService, type ReadResponse } from "@guestwire/protocol";
import type { PathFields } from "../convert/files.ts";
import { brokenReply, VMError } from "../error.ts";
import { onAbort, throwIfAborted } from "../waiting.ts";
import { Attempt } from "../wire/attempt.ts";
import type { Channel } from "../wire/channel.ts";
import { Retries } from "../wire/retries.ts";
import type { StreamControl } from "../wire/streams.ts";

/** When the queue exceeds either bound, the stream is paused until the reader has emptied the queue. */
const MAX_QUEUED_BYTES = 1024 * 1024;
const MAX_QUEUED_PIECES = 256;

export interface Range {
  offset?: bigint;
  length?: bigint;
}

/**
 * Yields a range of a file. After a lost connection it resumes at the next byte. The request then carries the file's
 * version and a checkpoint, with which the backend checks that the bytes read so far have not changed.
 */
export async function* download(
  channel: Channel,
  file: PathFields,
  range: Range,
  signal: AbortSignal | undefined,
): AsyncGenerator<Uint8Array> {
  throwIfAborted(signal);
  const closing = new AbortController();
  const stopListening = onAbort(signal, () => closing.abort(signal?.reason));
  const queue: Uint8Array[] = [];
  let queuedBytes = 0;
  let control: StreamControl | undefined;
  let wake = (): void => {};
  let over = false;
  const receiving = receive(channel, file, range, closing.signal, (data, from) => {
    queue.push(data);
    queuedBytes += data.length;
    control = from;
    if (queuedBytes > MAX_QUEUED_BYTES || queue.length > MAX_QUEUED_PIECES) control.pause();
    wake();
  });
  const settle = (): void => {
    over = true;
    wake();
  };
  receiving.then(settle, settle);
  try {
    while (queue.length > 0 || !over) {
      const data = queue.shift();
      if (queue.length === 0) control?.resume();
      if (data) {
        queuedBytes -= data.length;
        throwIfAborted(signal);
        yield data;
      } else {
        await new Promise<void>((resolve) => {
          wake = resolve;
        });
      }
    }
    await receiving;
  } finally {
    stopListening();
    if (!over) closing.abort();
  }
}

async function receive(
  channel: Channel,
  file: PathFields,
  { offset = 0n, length }: Range,
  signal: AbortSignal,
  deliver: (data: Uint8Array, control: StreamControl) => void,
): Promise<void> {
  const retries = new Retries(channel);
  let received = 0n;
  let [version, checkpoint] = ["", ""];
  for (;;) {
    const request = {
      ...file,
      offset: offset + received,
      length: length === undefined ? undefined : length - received,
      version,
      checkpoint,
    };
    const attempt = new Attempt(FileService.method.readStream, request, signal, channel.patienceMs(0));
    let hasHeader = false;
    const take = ({ data, ...message }: ReadResponse, control: StreamControl): void => {
      if (!hasHeader && !message.file) throw brokenReply("its first message does not describe the file");
      if (!hasHeader) version = message.version;
      hasHeader = true;
      if (data.length === 0) return;
      checkpoint = message.checkpoint;
      received += BigInt(data.length);
      if (length !== undefined && received > length) throw brokenReply("it sent more of the file than was asked for");
      retries.progress();
      deliver(data, control);
    };
    retries.begin(attempt);
    try {
      await channel.calls.stream(attempt, (control) => ({ message: (message) => take(message, control) }));
      if (!hasHeader) throw brokenReply("its stream does not describe the file");
      return;
    } catch (error) {
      await retries.after(error, attempt);
      if (received > 0n && version === "")
        throw new VMError(
          "INTERRUPTED",
          "the connection was lost in a file that the kernel makes up as it is read: read it afresh",
        );
      if (received === 0n) version = "";
    }
  }
}
