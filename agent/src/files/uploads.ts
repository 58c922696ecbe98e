// Write and AbortWrite. A large write is an upload: several pieces under one id, which may arrive in any order. An
// upload stays in `#open` until it is committed, aborted or expired. From then on its id is among the stored change
// results, so a retry of any piece gets the final result.
import type { WriteRequest } from "@guestwire/protocol";
import type { AgentContext } from "../context.ts";
import { Fault, invalid, limitFacts, quote } from "../fault.ts";
import { checkId } from "../field-checks.ts";
import { attributesOf } from "./change.ts";
import { type Answer, type ChangeResults, reused } from "./change-results.ts";
import type { PathAccess } from "./path-access.ts";
import type { Progress } from "./progress.ts";
import { toOffset } from "./read.ts";
import { StagedFile, type WriteOptions } from "./staged-file.ts";

/** The most separate byte ranges that an upload may have, with gaps between them. */
const MAX_RANGES = 1024;
const LAST_ABORT_MS = 2000;
/** The memory for an open upload with a path of the maximum length, and for each of its ranges. */
const UPLOAD_BYTES = 16 * 1024;
const RANGE_BYTES = 96;

export type WriteTarget = [PathAccess, WriteOptions];
type ByteRange = [start: number, end: number];

interface Upload {
  /** The instance id under which the upload began. */
  instanceId: string;
  subject: string;
  progress: Progress | undefined;
  file: Promise<StagedFile>;
  writes: Set<Promise<unknown>>;
  /** The byte ranges received so far, sorted, with adjacent ones merged. */
  ranges: ByteRange[];
  idle: NodeJS.Timeout;
}

export class Uploads {
  readonly #open = new Map<string, Upload>();

  constructor(
    private readonly context: Pick<AgentContext, "limits" | "budget" | "instanceId">,
    private readonly changeResults: ChangeResults,
  ) {}

  has(id: string): boolean {
    return this.#open.has(id);
  }

  get size(): number {
    return this.#open.size;
  }

  knows(id: string): boolean {
    return this.#open.has(id) || this.changeResults.has(id);
  }

  /**
   * Handles one piece. `first` is given if the piece can begin an upload. `describesFile` is false if the answer need
   * not describe the file.
   */
  async write(request: WriteRequest, first: WriteTarget | undefined, describesFile: boolean): Promise<Answer> {
    const { id, instanceId, data, more } = request;
    const offset = toOffset("offset", request.offset + BigInt(data.length)) - data.length;
    if (id === "" && (more || offset > 0)) throw invalid("id", "is empty: an upload in pieces needs one");
    if (id !== "") checkId(id);
    const known = this.knows(id);
    const subject = first?.[0].subject;
    let upload = this.#open.get(id);
    if (upload && subject && subject !== upload.subject) throw reused(id);
    if (!upload) {
      if (!first && !known) throw this.#unknown(id, instanceId);
      if (!first || known || !more)
        return this.changeResults
          .once({ id, instanceId, subject, describesFile }, () => writeWhole(first as WriteTarget, data))
          .finally(() => first?.[0].progress?.end());
      this.changeResults.admit(id, instanceId);
      upload = this.#begin(id, subject as string, first);
    }

    const writing = this.#store(upload, data, offset);
    if (!more) return this.#end(id, upload, (file) => this.#commit(file, upload, offset + data.length, writing));
    try {
      await writing;
      return {};
    } catch (error) {
      return this.#end(id, upload, () => Promise.reject(error));
    }
  }

  async abort(id: string): Promise<void> {
    checkId(id);
    const refuse = (): Promise<never> => Promise.reject(new Fault("ABORTED", `the write ${quote(id)} was aborted`));
    const upload = this.#open.get(id);
    await (upload ? this.#end(id, upload, refuse) : this.changeResults.once({ id }, refuse)).catch((error) => {
      // The abort works by storing ABORTED as the id's result. If that could not be stored, a late write could still
      // run, so the caller must be told.
      if (!this.changeResults.has(id)) throw error;
    });
  }

  /** Aborts every open upload. It does not wait for a hung mount. */
  abortAll(): Promise<unknown> {
    return new Promise((resolve) => {
      Promise.allSettled([...this.#open.keys()].map((id) => this.abort(id))).then(resolve);
      setTimeout(resolve, LAST_ABORT_MS).unref();
    });
  }

  #unknown(id: string, instanceId: string): Fault {
    if (!this.changeResults.isThisInstance(instanceId))
      return forgotten(id, "the agent has restarted, or its first piece was not sent");
    // This instance would remember the id if the file had been written. The error's field tells a client that it is
    // safe to start again.
    const reason =
      "the agent's serving process was replaced, or its first piece was not sent, and the file is as it was";
    return forgotten(id, reason).with({ field: "id" });
  }

  #begin(id: string, subject: string, [access, options]: WriteTarget): Upload {
    const { maxUploads, uploadIdleMs } = this.context.limits;
    if (this.#open.size >= maxUploads) {
      const message = `${this.#open.size} uploads are unfinished, and max_uploads is ${maxUploads}: finish or abort one`;
      throw new Fault("QUOTA_EXCEEDED", message, limitFacts("maxUploads", maxUploads));
    }
    this.context.budget.admit(UPLOAD_BYTES, "this upload");
    this.context.budget.add(UPLOAD_BYTES);
    const expire = (): void => {
      if (upload.writes.size > 0) return void upload.idle.refresh();
      const fault = forgotten(id, `it got no piece for upload_idle_ms (${uploadIdleMs})`);
      this.#end(id, upload, () => Promise.reject(fault.with(limitFacts("uploadIdleMs", uploadIdleMs)))).catch(() => {});
    };
    const idle = setTimeout(expire, uploadIdleMs).unref();
    const file = StagedFile.create(access, options);
    const { instanceId } = this.context;
    const upload: Upload = {
      subject,
      instanceId,
      progress: access.progress,
      file,
      writes: new Set(),
      ranges: [],
      idle,
    };
    this.#open.set(id, upload);
    return upload;
  }

  #store(upload: Upload, data: Uint8Array, offset: number): Promise<void> {
    const writing = upload.file.then(async (file) => {
      await file.write(data, offset);
      const before = upload.ranges.length;
      if (data.length > 0) upload.ranges = joined(upload.ranges, [offset, offset + data.length]);
      this.context.budget.add((upload.ranges.length - before) * RANGE_BYTES);
      if (upload.ranges.length > MAX_RANGES)
        throw invalid("offset", `leaves over ${MAX_RANGES} gaps in the file: send the pieces closer to their order`);
    });
    const settled = (): void => {
      upload.writes.delete(writing);
      if (upload.writes.size === 0) upload.idle.refresh();
    };
    upload.writes.add(writing);
    writing.then(settled, settled);
    return writing;
  }

  async #commit(file: StagedFile, upload: Upload, size: number, lastPiece: Promise<void>): Promise<Answer> {
    await lastPiece;
    const [[start, end] = [0, 0], ...others] = upload.ranges;
    if (start === 0 && end === size && others.length === 0) return file.commit();
    const problem =
      start > 0 || end < size ? `the bytes from ${start > 0 ? 0 : end} are missing` : "bytes after it were sent";
    if (!this.changeResults.isThisInstance(upload.instanceId))
      throw new Fault("INTERRUPTED", `the guest was restored during the upload, and ${problem}: write the file afresh`);
    throw new Fault("INVALID_STATE", `the last piece ends the file at ${size}, but ${problem}: write it afresh`, {
      field: "offset",
    });
  }

  /**
   * Ends an upload by running `last`, once no piece is still being written, and closes its file. If the upload has
   * ended already, the earlier result stands.
   */
  #end(id: string, upload: Upload, last: (file: StagedFile) => Promise<Answer>): Promise<Answer> {
    if (this.#open.get(id) !== upload)
      return this.changeResults.once({ id }, () => Promise.reject(forgotten(id, "it has ended")));
    this.#open.delete(id);
    const finish = async (): Promise<Answer> => {
      await Promise.allSettled(upload.writes);
      clearTimeout(upload.idle);
      this.context.budget.add(-UPLOAD_BYTES - upload.ranges.length * RANGE_BYTES);
      const file = await upload.file;
      return last(file).finally(() => file.close());
    };
    return this.changeResults
      .record({ id, subject: upload.subject, describesFile: true }, finish())
      .finally(() => upload.progress?.end());
  }
}

/** Validates the options of a write's first piece. */
export function writeOptionsOf(request: WriteRequest): WriteOptions {
  const { createParents, exclusive, sync, keepMode, force, sparse, append, ifVersion } = request;
  if (ifVersion !== "" && exclusive)
    throw invalid("exclusive", "asks for a new file, and a version for one that exists: give one of them");
  if (append && request.modifiedAt) throw invalid("modified_at", "cannot be set by an append: set it afterwards");
  if (append && force) throw invalid("force", "excludes append: make the file writable first");
  // With `ifVersion` the file must exist, so its parent directories are never created.
  const parents = createParents && ifVersion === "";
  return {
    ...attributesOf(request),
    createParents: parents,
    exclusive,
    sync,
    keepMode,
    force,
    sparse,
    append,
    ifVersion,
  };
}

async function writeWhole([access, options]: WriteTarget, data: Uint8Array): Promise<Answer> {
  const file = await StagedFile.create(access, options);
  try {
    await file.write(data, 0);
    return await file.commit();
  } finally {
    await file.close();
  }
}

function joined(ranges: ByteRange[], [start, end]: ByteRange): ByteRange[] {
  const touching = ranges.filter(([from, to]) => to >= start && from <= end);
  return [
    ...ranges.filter(([, to]) => to < start),
    [Math.min(start, touching[0]?.[0] ?? start), Math.max(end, touching.at(-1)?.[1] ?? end)],
    ...ranges.filter(([from]) => from > end),
  ];
}

function forgotten(id: string, reason: string): Fault {
  return new Fault("INTERRUPTED", `there is no upload ${quote(id)}: ${reason}; write the file afresh`);
}
