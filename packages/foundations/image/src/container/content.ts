// Reads the bytes that an inode refers to.
import { constants } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import { type Extent, type File, type Folder, find, type RawName, shown, sizeOf } from "./inodes.ts";

const CHUNK_BYTES = 1 << 20;
const WINDOW_BYTES = 128 << 10;
const MAX_TEXT_BYTES = 16 << 20;

/**
 * Keeps the last file open and reads ahead in it, since consecutive files of an image mostly lie together in one layer.
 */
export class ContentReader {
  #open?: { file: Extent["file"]; handle: FileHandle; windowAt: number; window: Buffer };

  async *chunks(content: Extent | Buffer): AsyncGenerator<Buffer> {
    if (Buffer.isBuffer(content)) return yield content;
    for (let done = 0; done < content.size; done += CHUNK_BYTES) {
      yield await this.read(content.file, content.offset + done, Math.min(CHUNK_BYTES, content.size - done));
    }
  }

  async read(file: Extent["file"], offset: number, size: number): Promise<Buffer> {
    if (this.#open?.file !== file) {
      await this.close();
      // If the source is a folder, this file may have been replaced by a link or a FIFO since it was listed.
      const handle = await open(file, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
      this.#open = { file, handle, windowAt: 0, window: Buffer.alloc(0) };
    }
    const current = this.#open;
    if (offset < current.windowAt || offset + size > current.windowAt + current.window.length) {
      const room = Buffer.allocUnsafe(offset === 0 ? size : Math.max(size, WINDOW_BYTES));
      let filled = 0;
      while (filled < size) {
        const { bytesRead } = await current.handle.read(room, filled, room.length - filled, offset + filled);
        if (bytesRead === 0) throw new Error(`${file} became shorter while it was read`);
        filled += bytesRead;
      }
      Object.assign(current, { windowAt: offset, window: room.subarray(0, filled) });
    }
    return current.window.subarray(offset - current.windowAt, offset - current.windowAt + size);
  }

  async close(): Promise<void> {
    const handle = this.#open?.handle;
    this.#open = undefined;
    await handle?.close();
  }
}

export async function* chunksOf(content: Extent | Buffer): AsyncGenerator<Buffer> {
  const reader = new ContentReader();
  try {
    yield* reader.chunks(content);
  } finally {
    await reader.close();
  }
}

/** Up to `count` bytes from the start. */
export async function firstBytes(content: File["content"], count: number): Promise<Buffer> {
  if (Buffer.isBuffer(content)) return content.subarray(0, count);
  const chunks = [];
  for await (const chunk of chunksOf({ ...content, size: Math.min(count, content.size) })) chunks.push(chunk);
  return Buffer.concat(chunks);
}

/** The whole of a file that should be small, or undefined if there is no file at that path. */
export async function readSmallFile(root: Folder, path: RawName): Promise<Buffer | undefined> {
  const file = find(root, path);
  if (file?.kind !== "file") return undefined;
  if (sizeOf(file) > MAX_TEXT_BYTES) {
    throw new Error(`${shown(path)} has ${sizeOf(file)} bytes, of ${MAX_TEXT_BYTES} at most`);
  }
  return firstBytes(file.content, MAX_TEXT_BYTES);
}
