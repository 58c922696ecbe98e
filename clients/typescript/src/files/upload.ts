// Writes a file in the guest. Content that fits into one piece takes a single Write call. Larger content becomes an
// upload: several Write calls under one id, each with its offset.
//
// The first piece carries the path and the options, and must be answered before any other is sent. The middle pieces
// are sent a few at a time. The last piece is sent once all the others are stored, and makes the backend put the file
// in place. After a failure, AbortWrite tells the backend to discard the upload.

import { FileService, type WriteResponse } from "@guestwire/protocol";
import type { FileContent } from "../api/files.ts";
import { requireFileInfo } from "../convert/files.ts";
import { toBytes } from "../convert/requests.ts";
import { hasCode, invalid } from "../error.ts";
import { onAbort, optional, throwIfAborted, within } from "../waiting.ts";
import type { Channel } from "../wire/channel.ts";
import { Retries } from "../wire/retries.ts";
import { PieceSender, type WriteHeader } from "./piece-sender.ts";

const PIECES_AT_ONCE = 3;
const ABORT_WAIT_MS = 5000;
/** How many times an upload is started from scratch before its loss is reported. */
const MAX_ATTEMPTS = 10;

interface Source {
  next(): Promise<IteratorResult<Uint8Array, unknown>>;
  stop(): void;
}

/** Content that can be read again from the beginning, so that a lost upload can be restarted. */
export class Rereadable {
  constructor(readonly read: () => FileContent) {}
}

/**
 * Writes `content` to a file. If the backend loses the upload, it is restarted, unless the content is a stream.
 * `onStored` is called with the size of each stored piece, and with a negative count to undo that on a restart.
 */
export async function upload(
  channel: Channel,
  header: WriteHeader,
  content: FileContent | Rereadable,
  signal: AbortSignal | undefined,
  onStored: (bytes: number) => void = () => {},
): Promise<WriteResponse> {
  const canRepeat = content instanceof Rereadable || content instanceof Uint8Array || typeof content === "string";
  for (let attempts = 1; ; attempts++) {
    let storedBytes = 0;
    try {
      return await uploadOnce(
        channel,
        header,
        content instanceof Rereadable ? content.read() : content,
        signal,
        (bytes) => {
          storedBytes += bytes;
          onStored(bytes);
        },
      );
    } catch (error) {
      // INTERRUPTED on the field "id" means that the backend has lost the upload and has not written the file.
      const lost = hasCode(error, "INTERRUPTED") && error.detail.field === "id";
      if (!lost || !canRepeat || attempts === MAX_ATTEMPTS) throw error;
      onStored(-storedBytes);
    }
  }
}

async function uploadOnce(
  channel: Channel,
  header: WriteHeader,
  content: FileContent,
  signal: AbortSignal | undefined,
  onStored: (bytes: number) => void,
): Promise<WriteResponse> {
  throwIfAborted(signal);
  const source = sourceOf(content);
  const failing = new AbortController();
  const stopListening = onAbort(signal, () => failing.abort(signal?.reason));
  const pieces = new PieceSender(channel, header, failing.signal);
  const pieceBytes = pieces.maxBytes;
  const inFlight: Promise<Uint8Array>[] = [];
  let offset = 0;
  let begun = false;

  const send = async (data: Uint8Array, more: boolean) => {
    begun = true;
    offset += data.length;
    const answer = await pieces.send(data, offset - data.length, more);
    onStored(data.length);
    return answer;
  };
  /**
   * Starts to send a piece. Resolves when another may be sent, with a stored piece's buffer for reuse if it has one.
   */
  const sendAhead = async (data: Uint8Array): Promise<Uint8Array | undefined> => {
    const first = offset === 0;
    const sending = send(data, true).then(() => data);
    sending.catch((error) => failing.abort(error));
    inFlight.push(sending);
    return first || inFlight.length >= PIECES_AT_ONCE ? inFlight.shift() : undefined;
  };
  const pull = async (): Promise<Uint8Array | undefined> => {
    for (const next = source.next(); ; ) {
      const result = await within(channel.limit("uploadIdleMs") / 3, next, failing.signal);
      if (result?.done) return undefined;
      if (result?.value instanceof Uint8Array) return result.value;
      if (result) throw invalid("content", "yielded something other than a Uint8Array");
      // An empty piece keeps the backend from dropping the upload while the source is idle.
      if (offset > 0) await sendAhead(new Uint8Array());
    }
  };

  try {
    let buffer: Uint8Array = new Uint8Array();
    let filled = 0;
    for (let chunk = await pull(); chunk; chunk = await pull()) {
      while (chunk.length > 0) {
        const part = chunk.subarray(0, pieceBytes - filled);
        chunk = chunk.subarray(part.length);
        // Most files are small and arrive as one chunk, so the first buffer is only as large as that chunk.
        if (filled + part.length > buffer.length)
          buffer = grown(buffer, filled + offset === 0 ? part.length : pieceBytes);
        buffer.set(part, filled);
        filled += part.length;
        if (filled < pieceBytes) continue;
        buffer = (await sendAhead(buffer)) ?? new Uint8Array();
        filled = 0;
      }
    }
    await Promise.all(inFlight);
    const answer = await send(buffer.subarray(0, filled), false);
    requireFileInfo(answer.file);
    return answer;
  } catch (error) {
    failing.abort(error);
    source.stop();
    if (begun && !hasCode(error, "UNAVAILABLE")) {
      const aborting = channel.call(
        FileService.method.abortWrite,
        { id: pieces.id },
        { retries: new Retries(channel, ABORT_WAIT_MS) },
      );
      await within(ABORT_WAIT_MS, aborting).catch(() => {});
    }
    throw error;
  } finally {
    stopListening();
  }
}

function grown(buffer: Uint8Array, bytes: number): Uint8Array<ArrayBuffer> {
  const larger = new Uint8Array(bytes);
  larger.set(buffer);
  return larger;
}

function sourceOf(content: FileContent): Source {
  if (typeof content === "string") return sourceOf(toBytes("content", content));
  if (content instanceof Uint8Array) {
    const chunks = [content].values();
    return { next: async () => chunks.next(), stop: () => {} };
  }
  // Not every browser's streams can be iterated.
  if (content instanceof ReadableStream) {
    const reader = content.getReader();
    return { next: () => reader.read() as ReturnType<Source["next"]>, stop: () => void optional(reader.cancel()) };
  }
  const chunks = content?.[Symbol.asyncIterator]?.();
  if (!chunks) throw invalid("content", "must be a string, a Uint8Array, or a stream or async iterable of Uint8Arrays");
  return { next: () => chunks.next(), stop: () => void optional(Promise.resolve(chunks.return?.())) };
}
