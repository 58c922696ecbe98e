// Node makes a pipe or socket non-blocking as soon as anything touches process.stdin, stdout or stderr. That flag
// belongs to the open file and not to the process, so every other program that shares it then fails with EAGAIN.
// The streams here take the place of Node's and leave the file blocking. Terminals and files need no such care.
import { fstatSync, type Stats, writev } from "node:fs";
import { Socket, type SocketConstructorOpts } from "node:net";
import { Readable, Writable } from "node:stream";
import { setTimeout } from "node:timers/promises";
import { promisify } from "node:util";

const READ_BYTES = 256 * 1024;
const MAX_RETRY_PAUSE_MS = 50;
const writeBuffers = promisify(writev);

/** Orders the writes to one pipe: each write begins when `last` has settled. */
interface WriteQueue {
  last: Promise<unknown>;
}

/** Must be called before anything uses a standard stream. */
export function replaceStandardStreams(): void {
  if (process.platform === "win32") return;
  const [stdin, stdout, stderr] = [0, 1, 2].map(pipeAt);
  const stdoutQueue = { last: Promise.resolve() };
  // After 2>&1 the two streams are one pipe, and must reach it in the order that they were written.
  const onePipe = stdout?.dev === stderr?.dev && stdout?.ino === stderr?.ino;
  if (stdin) replace("stdin", blockingInput());
  if (stdout) replace("stdout", blockingOutput(1, stdoutQueue));
  if (stderr) replace("stderr", blockingOutput(2, onePipe ? stdoutQueue : { last: Promise.resolve() }));
}

function pipeAt(fd: number): Stats | undefined {
  const stats = fstatSync(fd);
  return stats.isFIFO() || stats.isSocket() ? stats : undefined;
}

function replace(name: "stdin" | "stdout" | "stderr", stream: Readable | Writable): void {
  Object.defineProperty(process, name, { configurable: true, enumerable: true, get: () => stream });
}

/** Writes on Node's thread pool, so that a reader that stalls holds up neither signals nor the connection. */
function blockingOutput(fd: number, queue: WriteQueue): Writable {
  return new Writable({
    writev(chunks, done) {
      const buffers: Buffer[] = chunks.map(({ chunk }) => chunk);
      queue.last = queue.last.then(() => writeAll(fd, buffers)).then(() => done(), done);
    },
  });
}

async function writeAll(fd: number, buffers: Buffer[]): Promise<void> {
  let rest = buffers.length === 1 ? (buffers[0] as Buffer) : Buffer.concat(buffers);
  for (let pauseMs = 1; rest.length > 0; ) {
    try {
      rest = rest.subarray((await writeBuffers(fd, [rest])).bytesWritten);
      pauseMs = 1;
    } catch (error) {
      // Another program has made the pipe non-blocking, and it is full.
      if ((error as NodeJS.ErrnoException).code !== "EAGAIN") throw error;
      await setTimeout(pauseMs);
      pauseMs = Math.min(2 * pauseMs, MAX_RETRY_PAUSE_MS);
    }
  }
}

/**
 * Reads stdin without making it non-blocking. The thread pool cannot be used, because Node cannot exit while a pool
 * thread is in a read, and stdin may never end. So this reads on the event loop, exactly once each time the kernel
 * reports that input is ready. Such a read returns at once even from a blocking file descriptor.
 */
function blockingInput(): Readable {
  let socket: Socket | undefined;
  const open = (): Socket => {
    const buffer = Buffer.allocUnsafe(READ_BYTES);
    const callback = (length: number): boolean => {
      input.push(Buffer.from(buffer.subarray(0, length)));
      return false;
    };
    const options = { fd: 0, readable: true, writable: false, onread: { buffer, callback } };
    const opened = new Socket(options as SocketConstructorOpts);
    // Creating the Socket made the file descriptor non-blocking, and Node has no public way to undo that.
    (opened as Socket & { _handle: { setBlocking(on: boolean): void } })._handle.setBlocking(true);
    return opened.on("end", () => input.push(null)).on("error", (error) => input.destroy(error));
  };
  const input = new Readable({
    read() {
      socket ??= open();
      // Resuming inside the previous read's callback would make Node read again without polling first, which could
      // block.
      setImmediate(() => socket?.resume());
    },
  });
  return input;
}
