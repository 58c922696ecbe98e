// Write and AbortWrite. An upload is in `#open` until its end is decided, and from then on among the answers.
import type { LimitValues, WriteRequest } from "@guestwire/protocol";
import { checkId } from "../engine/start/validate.ts";
import { Fault, invalid, limitFacts, quote } from "../fault.ts";
import { type Answers, reused } from "./answers.ts";
import type { FileFacts } from "./describe.ts";
import type { Place } from "./place.ts";
import { toOffset } from "./read.ts";
import { StagedFile, type WriteOptions } from "./staged-file.ts";

/** The most stretches of a file that may be waiting for the bytes between them. */
const MAX_STRETCHES = 1024;
const LAST_ABORT_MS = 2000;

type Written = { file?: FileFacts };
type Stretch = [start: number, end: number];

interface Upload {
  subject: string;
  file: Promise<StagedFile>;
  writes: Set<Promise<unknown>>;
  /** In order, and none touching another. */
  stretches: Stretch[];
  idle: NodeJS.Timeout;
}

export class Uploads {
  readonly #open = new Map<string, Upload>();

  constructor(
    private readonly limits: LimitValues,
    private readonly answers: Answers,
  ) {}

  has(id: string): boolean {
    return this.#open.has(id);
  }

  get size(): number {
    return this.#open.size;
  }

  /** `target` is asked only for a piece that can be the first. */
  async write(request: WriteRequest, target: () => [Place, WriteOptions]): Promise<Written> {
    const { id, data, more } = request;
    const offset = toOffset("offset", request.offset + BigInt(data.length)) - data.length;
    if (id === "" && (more || offset > 0)) throw invalid("id", "is empty: an upload in pieces needs one");
    if (id !== "") checkId(id);
    const known = this.#open.has(id) || this.answers.has(id);
    const named = request.path !== "" || request.pathBytes.length > 0;
    const first = offset === 0 && (named || !known) ? target() : undefined;
    const subject = first && `write ${first[0].path}`;
    let upload = this.#open.get(id);
    if (upload && subject && subject !== upload.subject) throw reused(id);
    if (!upload) {
      if (!first && !known) throw forgotten(id, "the agent has restarted, or its first piece was not sent");
      if (!first || known || !more)
        return this.answers.once(id, subject, () => writeWhole(first as [Place, WriteOptions], data));
      upload = this.#begin(id, subject as string, first);
    }

    const writing = this.#store(upload, data, offset);
    if (!more) return this.#end(id, upload, (file) => commit(file, upload, offset + data.length, writing));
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
    await (upload ? this.#end(id, upload, refuse) : this.answers.once(id, undefined, refuse)).catch(() => {});
  }

  /** At the agent's end, so that no hidden name is left. It does not wait for a hung mount. */
  abortAll(): Promise<unknown> {
    return new Promise((resolve) => {
      Promise.all([...this.#open.keys()].map((id) => this.abort(id))).then(resolve);
      setTimeout(resolve, LAST_ABORT_MS).unref();
    });
  }

  #begin(id: string, subject: string, [place, options]: [Place, WriteOptions]): Upload {
    const { maxUploads, uploadIdleMs } = this.limits;
    if (this.#open.size >= maxUploads) {
      const message = `${this.#open.size} uploads are unfinished, and max_uploads is ${maxUploads}: finish or abort one`;
      throw new Fault("QUOTA_EXCEEDED", message, limitFacts("maxUploads", maxUploads));
    }
    const expire = (): void => {
      if (upload.writes.size > 0) return void upload.idle.refresh();
      const fault = forgotten(id, `it got no piece for upload_idle_ms (${uploadIdleMs})`);
      this.#end(id, upload, () => Promise.reject(fault.with(limitFacts("uploadIdleMs", uploadIdleMs)))).catch(() => {});
    };
    const idle = setTimeout(expire, uploadIdleMs).unref();
    const upload: Upload = { subject, file: StagedFile.create(place, options), writes: new Set(), stretches: [], idle };
    this.#open.set(id, upload);
    return upload;
  }

  #store(upload: Upload, data: Uint8Array, offset: number): Promise<void> {
    const writing = upload.file.then(async (file) => {
      await file.write(data, offset);
      if (data.length > 0) upload.stretches = joined(upload.stretches, [offset, offset + data.length]);
      if (upload.stretches.length > MAX_STRETCHES)
        throw invalid("offset", `leaves over ${MAX_STRETCHES} gaps in the file: send the pieces closer to their order`);
    });
    const settled = (): void => {
      upload.writes.delete(writing);
      if (upload.writes.size === 0) upload.idle.refresh();
    };
    upload.writes.add(writing);
    writing.then(settled, settled);
    return writing;
  }

  /** The first end of an upload counts. Its file is closed only when no piece is being written. */
  #end(id: string, upload: Upload, last: (file: StagedFile) => Promise<Written>): Promise<Written> {
    if (this.#open.get(id) !== upload)
      return this.answers.once(id, undefined, () => Promise.reject(forgotten(id, "it has ended")));
    this.#open.delete(id);
    const finish = async (): Promise<Written> => {
      await Promise.allSettled(upload.writes);
      clearTimeout(upload.idle);
      const file = await upload.file;
      return last(file).finally(() => file.close());
    };
    return this.answers.record(id, upload.subject, finish());
  }
}

async function writeWhole([place, options]: [Place, WriteOptions], data: Uint8Array): Promise<Written> {
  const file = await StagedFile.create(place, options);
  try {
    await file.write(data, 0);
    return { file: await file.commit() };
  } finally {
    await file.close();
  }
}

async function commit(file: StagedFile, upload: Upload, size: number, lastPiece: Promise<void>): Promise<Written> {
  await lastPiece;
  const [[start, end] = [0, 0], ...others] = upload.stretches;
  if (start === 0 && end === size && others.length === 0) return { file: await file.commit() };
  const problem =
    start > 0 || end < size ? `the bytes from ${start > 0 ? 0 : end} are missing` : "bytes after it were sent";
  throw new Fault("INVALID_STATE", `the last piece ends the file at ${size}, but ${problem}: write it afresh`, {
    field: "offset",
  });
}

function joined(stretches: Stretch[], [start, end]: Stretch): Stretch[] {
  const touching = stretches.filter(([from, to]) => to >= start && from <= end);
  return [
    ...stretches.filter(([, to]) => to < start),
    [Math.min(start, touching[0]?.[0] ?? start), Math.max(end, touching.at(-1)?.[1] ?? end)],
    ...stretches.filter(([from]) => from > end),
  ];
}

function forgotten(id: string, reason: string): Fault {
  return new Fault("INTERRUPTED", `there is no upload ${quote(id)}: ${reason}; write the file afresh`);
}
