import { FileService, type WriteResponse } from "@guestwire/protocol";
import type { FileContent } from "../api/files.ts";
import { described } from "../convert/files.ts";
import { toBytes } from "../convert/requests.ts";
import { hasCode, invalid } from "../error.ts";
import { onAbort, optional, throwIfAborted, within } from "../waiting.ts";
import type { Channel } from "../wire/channel.ts";
import { Retries } from "../wire/retries.ts";
import { Pieces, type WriteHeading } from "./pieces.ts";

const PIECES_AT_ONCE = 3;
const ABORT_WAIT_MS = 5000;
/** How often an upload is begun before its loss is reported. */
const MAX_BEGINNINGS = 10;

interface Source {
  next(): Promise<IteratorResult<Uint8Array, unknown>>;
  stop(): void;
}

/** Content that can be given again from its start. */
export class Rereadable {
  constructor(readonly read: () => FileContent) {}
}

/**
 * Writes in one call if the content fits, and otherwise as an upload. One that the backend has lost is begun again,
 * unless the content is a stream. `onStored` is told of each piece's bytes, and with a negative count of those lost.
 */
export async function upload(
  channel: Channel,
  heading: WriteHeading,
  content: FileContent | Rereadable,
  signal: AbortSignal | undefined,
  onStored: (bytes: number) => void = () => {},
): Promise<WriteResponse> {
  const canRepeat = content instanceof Rereadable || content instanceof Uint8Array || typeof content === "string";
  for (let beginnings = 1; ; beginnings++) {
    let storedBytes = 0;
    try {
      return await uploadOnce(
        channel,
        heading,
        content instanceof Rereadable ? content.read() : content,
        signal,
        (bytes) => {
          storedBytes += bytes;
          onStored(bytes);
        },
      );
    } catch (error) {
      // With this field the backend says that it has lost the upload, and has not written the file.
      const lost = hasCode(error, "INTERRUPTED") && error.detail.field === "id";
      if (!lost || !canRepeat || beginnings === MAX_BEGINNINGS) throw error;
      onStored(-storedBytes);
    }
  }
}

async function uploadOnce(
  channel: Channel,
  heading: WriteHeading,
  content: FileContent,
  signal: AbortSignal | undefined,
  onStored: (bytes: number) => void,
): Promise<WriteResponse> {
  throwIfAborted(signal);
  const source = sourceOf(content);
  const failing = new AbortController();
  const stopListening = onAbort(signal, () => failing.abort(signal?.reason));
  const pieces = new Pieces(channel, heading, failing.signal);
  const pieceBytes = pieces.maxBytes;
  const flying: Promise<Uint8Array>[] = [];
  let offset = 0;
  let begun = false;

  const send = async (data: Uint8Array, more: boolean) => {
    begun = true;
    offset += data.length;
    const answer = await pieces.send(data, offset - data.length, more);
    onStored(data.length);
    return answer;
  };
  /** Resolves when there is room for another piece, with the memory of one that was stored. */
  const sendAhead = async (data: Uint8Array): Promise<Uint8Array | undefined> => {
    const first = offset === 0;
    const sending = send(data, true).then(() => data);
    sending.catch((error) => failing.abort(error));
    flying.push(sending);
    return first || flying.length >= PIECES_AT_ONCE ? flying.shift() : undefined;
  };
  const pull = async (): Promise<Uint8Array | undefined> => {
    for (const next = source.next(); ; ) {
      const result = await within(channel.limit("uploadIdleMs") / 3, next, failing.signal);
      if (result?.done) return undefined;
      if (result?.value instanceof Uint8Array) return result.value;
      if (result) throw invalid("content", "yielded something other than a Uint8Array");
      // Keeps the upload alive while its source is silent.
      if (offset > 0) await sendAhead(new Uint8Array());
    }
  };

  try {
    let room: Uint8Array = new Uint8Array();
    let filled = 0;
    for (let chunk = await pull(); chunk; chunk = await pull()) {
      while (chunk.length > 0) {
        const part = chunk.subarray(0, pieceBytes - filled);
        chunk = chunk.subarray(part.length);
        // Most files are small, and come in one chunk.
        if (filled + part.length > room.length) room = grown(room, filled + offset === 0 ? part.length : pieceBytes);
        room.set(part, filled);
        filled += part.length;
        if (filled < pieceBytes) continue;
        room = (await sendAhead(room)) ?? new Uint8Array();
        filled = 0;
      }
    }
    await Promise.all(flying);
    const answer = await send(room.subarray(0, filled), false);
    described(answer.file);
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

function grown(room: Uint8Array, bytes: number): Uint8Array<ArrayBuffer> {
  const larger = new Uint8Array(bytes);
  larger.set(room);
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
