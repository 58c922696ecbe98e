// The parts that copying in and copying out share: progress, cancellation, concurrency and batching.
//
// Linux file names are arbitrary bytes. So a "name" in this folder is a latin1 string with one character for each byte.
// `toName` converts from ordinary text, and `toText` converts back.
import type { MessageInitShape } from "@bufbuild/protobuf";
import {
  type BatchCallSchema,
  type BatchFailure,
  type BatchResult,
  errorCodes,
  FileService,
  fromErrorDetail,
  MAX_READ_BYTES,
} from "@guestwire/protocol";
import type { CopyOptions, CopyProgress, CopyResult } from "../../api/files.ts";
import type { PathFields } from "../../convert/files.ts";
import { brokenReply, hasCode, invalid, VMError } from "../../error.ts";
import { sendChange } from "../../files/changes.ts";
import { onAbort, throwIfAborted } from "../../waiting.ts";
import type { Channel, UnaryOptions } from "../../wire/channel.ts";
import { Retries } from "../../wire/retries.ts";
import { fromHostError } from "../host-error.ts";

/** Files up to this size are sent together in batches. */
export const SMALL_BYTES = 256 * 1024;
export const OWNER_MAY_WRITE = 0o200;
/** How long a copy or a sync may take to restore the modes of folders, which it does even after an abort. */
export const RESTORE_MODES_MS = 30_000;
const BATCH_BYTES = 1024 * 1024;
const BATCH_CALLS = 256;
const AT_ONCE = 3;

export type Call = NonNullable<MessageInitShape<typeof BatchCallSchema>["kind"]>;

export interface Entry {
  /** The path from the top of the copy, as "/a/b". It is empty for the top itself. */
  path: string;
  size: number;
  mode: number;
  modifiedAt: { seconds: bigint; nanos: number };
  /** True for a file with holes. */
  sparse: boolean;
  /** A symbolic link's target. It is empty for anything else. */
  target: string;
}

export interface Tree {
  /** The folders, grouped by depth, starting with the top. */
  directories: Entry[][];
  files: Entry[];
  links: Entry[];
  skipped: string[];
}

export function entryOf(path: string, mode: number, modifiedAt: Entry["modifiedAt"]): Entry {
  return { path, size: 0, mode, modifiedAt, sparse: false, target: "" };
}

export const toBytes = (name: string): Buffer => Buffer.from(name, "latin1");
export const toName = (text: string): string =>
  /[\u0080-\uffff]/.test(text) ? Buffer.from(text).toString("latin1") : text;
export const toText = (name: string): string => toBytes(name).toString();

/** Returns the suffix to add to a destination folder. It is empty for "dir/.", which copies the contents of dir. */
export function nameInside(lastPart: string): string {
  return ["", ".", ".."].includes(lastPart) ? "" : `/${toName(lastPart)}`;
}

export function needsRecursive(path: string): VMError {
  return invalid("recursive", `is not set, and ${JSON.stringify(path)} is a folder`);
}

export function contentBytes(calls: Call[]): number {
  return calls.reduce((sum, call) => sum + (call.case === "write" ? (call.value.data?.length ?? 0) : 0), 0);
}

export function errorOf({ message, detail }: BatchFailure): VMError {
  const code = (detail && errorCodes.name(detail.code)) ?? "INTERNAL";
  return new VMError(code, message.slice(0, 8192), detail && fromErrorDetail(detail));
}

export class CopyJob {
  readonly channel: Channel;
  /** Returns whether the job can skip a file after this error. A sync sets it, to skip files that vanish or change. */
  canSkip: ((entry: Entry, error: unknown) => boolean) | undefined;
  readonly #options: CopyOptions;
  readonly #failing = new AbortController();
  readonly #progress: CopyProgress = { entries: 0, totalEntries: 0, bytes: 0, totalBytes: 0 };

  static async run(
    channel: Channel,
    options: CopyOptions,
    copy: (job: CopyJob) => Promise<Pick<Tree, "skipped">>,
  ): Promise<CopyResult> {
    const { signal } = options;
    throwIfAborted(signal);
    const job = new CopyJob(channel, options);
    const stopListening = onAbort(signal, () => job.#failing.abort(signal?.reason));
    try {
      const { skipped } = await copy(job);
      return { entries: job.#progress.entries, bytes: job.#progress.bytes, skipped };
    } catch (error) {
      job.#failing.abort();
      throw fromHostError(error);
    } finally {
      stopListening();
    }
  }

  private constructor(channel: Channel, options: CopyOptions) {
    this.channel = channel;
    this.#options = options;
  }

  /** Fires when the caller's signal does, and at the first failure. */
  get signal(): AbortSignal {
    return this.#failing.signal;
  }

  get user(): string | undefined {
    return this.#options.user;
  }

  inGuest(name: string): PathFields {
    return { pathBytes: toBytes(name), user: this.user };
  }

  expect({ directories, files, links }: Tree): void {
    this.#progress.totalEntries += directories.flat().length + files.length + links.length;
    this.#progress.totalBytes += files.reduce((sum, { size }) => sum + size, 0);
    this.advance(0, 0);
  }

  /** Announces a single entry whose size is unknown. */
  expectStream(): void {
    this.#progress.totalEntries = 1;
    this.advance(0, 0);
  }

  advance(entries: number, bytes: number): void {
    const progress = this.#progress;
    progress.entries += entries;
    progress.bytes += bytes;
    progress.totalBytes = Math.max(progress.totalBytes, progress.bytes);
    this.#options.onProgress?.({ ...progress });
  }

  /**
   * Runs `work` on a few items at a time. After a failure it waits for the others to stop, and throws the first error.
   */
  async each<T>(items: Iterable<T>, work: (item: T) => Promise<void>): Promise<void> {
    const waiting = [...items].values();
    const failures: unknown[] = [];
    const worker = async (): Promise<void> => {
      try {
        for (const item of waiting) {
          throwIfAborted(this.signal);
          await work(item);
        }
      } catch (error) {
        failures.push(error);
        this.#failing.abort();
      }
    };
    await Promise.all(Array.from({ length: AT_ONCE }, worker));
    if (failures.length > 0) throw failures[0];
  }

  /** Like `each`, for files that are transferred one by one. It counts each file, and applies `canSkip`. */
  eachFile(entries: Entry[], copy: (entry: Entry) => Promise<unknown>): Promise<void> {
    return this.each(entries, async (entry) => {
      await copy(entry).catch((error) => {
        if (!this.canSkip?.(entry, error)) throw error;
      });
      this.advance(1, 0);
    });
  }

  /** Like `each`, but passes `work` groups of entries that each fit into one batch. */
  eachGroup<T extends Pick<Entry, "path"> & Partial<Entry>>(
    entries: T[],
    work: (group: T[]) => Promise<void>,
    maxCalls = BATCH_CALLS,
  ): Promise<void> {
    const maxBytes = Math.min(
      BATCH_BYTES,
      this.channel.limit("maxMessageBytes") / 4,
      this.channel.limit("memoryBudgetBytes") / 16,
    );
    const groups: T[][] = [];
    let bytes = Infinity;
    for (const entry of entries) {
      const cost = (entry.size ?? 0) + entry.path.length + (entry.target?.length ?? 0);
      if (bytes + cost > maxBytes || groups.at(-1)?.length === maxCalls) {
        groups.push([]);
        bytes = 0;
      }
      groups.at(-1)?.push(entry);
      bytes += cost;
    }
    return this.each(groups, work);
  }

  /** Sends the calls as one Batch. Throws the first failure among them whose errno is not in `expected`. */
  batch(calls: Call[], expected: string[] = []): Promise<BatchResult["kind"][]> {
    const changes = calls.some((call) => call.case !== "read" && call.case !== "listDirectory");
    const send = (instanceId: string, options: UnaryOptions) => this.#batch(calls, expected, instanceId, options);
    return changes
      ? sendChange(this.channel, { signal: this.signal, bytes: () => contentBytes(calls) }, send)
      : this.#readingBatch(calls, expected);
  }

  /**
   * Sends a read-only batch. If the answer is lost, the batch is retried in two halves, since a flaky connection may
   * never last long enough for the whole answer.
   */
  async #readingBatch(calls: Call[], expected: string[]): Promise<BatchResult["kind"][]> {
    const retries = new Retries(this.channel);
    const mayHalve = calls.length > 1 && this.channel.reconnectMs > 0 && this.channel.has("resume");
    try {
      return await this.#batch(calls, expected, "", { signal: this.signal, retries, repeatable: !mayHalve });
    } catch (error) {
      if (!mayHalve || !retries.inDoubt || !hasCode(error, "UNAVAILABLE")) throw error;
      const half = calls.length >> 1;
      const first = await this.#readingBatch(calls.slice(0, half), expected);
      return [...first, ...(await this.#readingBatch(calls.slice(half), expected))];
    }
  }

  async #batch(
    calls: Call[],
    expected: string[],
    instanceId: string,
    options: UnaryOptions,
  ): Promise<BatchResult["kind"][]> {
    const request = { calls: calls.map((kind) => ({ kind })), instanceId };
    const { results } = await this.channel.call(FileService.method.batch, request, {
      ...options,
      dataBytes: MAX_READ_BYTES,
    });
    if (results.length !== calls.length)
      throw brokenReply(`it answered ${calls.length} calls with ${results.length} results`);
    return results.map(({ kind }) => {
      if (kind.case !== "failure" || expected.includes(kind.value.detail?.errno ?? "")) return kind;
      throw errorOf(kind.value);
    });
  }
}
