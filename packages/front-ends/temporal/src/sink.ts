// The interface of a sink, which stores output, and the writer that feeds one.
//
// A retry learns from the sink how much output is already stored. Heartbeats cannot serve for that: Temporal throttles
// them and may lose the last ones, while stored output must be acknowledged to the guest at once, or the program
// blocks.
import type { OutputChunk } from "@guestwire/client";

type Stream = OutputChunk["stream"];

export interface SinkExecution {
  /** The result's `executionId`. It is safe as the name of a file. */
  id: string;
  guest: string;
  workflowId: string;
}

export interface SinkPiece {
  stream: "stdout" | "stderr";
  /** How many bytes of this stream come before these. */
  offset: number;
  bytes: Uint8Array;
}

/** Stores output. All the workers of a task queue must reach the same store. If a method fails, the activity is retried. */
export interface OutputSink {
  /**
   * Resolves once the bytes would outlast this worker. Bytes may be given again, in other pieces, and even by two workers
   * at once. They are then the same bytes at the same offsets. No piece begins past the stream's size.
   */
  write(execution: SinkExecution, piece: SinkPiece): Promise<void>;
  /** How many bytes of this stream are stored: 0 for an execution that is not known. */
  size(execution: SinkExecution, stream: "stdout" | "stderr"): Promise<number>;
  /** Told that all output has been written, before the workflow gets the ending. It may be told again. */
  end?(execution: SinkExecution): Promise<void>;
}

const MAX_MEASUREMENTS = 100;

/**
 * Writes one execution's log to a sink. Pieces are written one at a time and in the log's order. So the sink always
 * holds a prefix of the log, and the sum of its two sizes is the cursor at which to resume.
 */
export class SinkWriter {
  private constructor(
    private readonly sink: OutputSink,
    private readonly execution: SinkExecution,
    private readonly sizes: Record<Stream, number>,
  ) {}

  static async open(sink: OutputSink, execution: SinkExecution): Promise<SinkWriter> {
    const sizeOf = async (stream: Stream): Promise<number> => {
      const size = await sink.size(execution, stream);
      if (Number.isSafeInteger(size) && size >= 0) return size;
      throw new Error(`the sink gave ${size} as the size of ${stream}: it must give a count of bytes`);
    };
    // An earlier attempt may still be writing. The two sizes are consistent only if stdout did not grow between the
    // reads.
    for (let count = 0; count < MAX_MEASUREMENTS; count++) {
      const sizes = { stdout: await sizeOf("stdout"), stderr: await sizeOf("stderr") };
      if (sizes.stdout === (await sizeOf("stdout"))) return new SinkWriter(sink, execution, sizes);
    }
    throw new Error(`an earlier attempt is still writing the output of ${execution.id}`);
  }

  get cursor(): number {
    return this.sizes.stdout + this.sizes.stderr;
  }

  /** Skips what the sink has already. The chunk must not begin past `cursor`. */
  async write({ stream, bytes, cursor }: OutputChunk): Promise<void> {
    const newBytes = cursor - this.cursor;
    if (newBytes <= 0) return;
    await this.sink.write(this.execution, { stream, offset: this.sizes[stream], bytes: bytes.subarray(-newBytes) });
    this.sizes[stream] += newBytes;
  }

  async end(): Promise<void> {
    await this.sink.end?.(this.execution);
  }
}
