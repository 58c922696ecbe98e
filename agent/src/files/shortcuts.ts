// Most calls in the batches of a copy create a file or read a whole one. Those are made here, many to a trip to a thread,
// with the same effects and answers as they have alone. Any that is unusual or fails is left without a result. It is then
// made by itself, which also gives its error.
import { crc32 } from "node:zlib";
import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { type ByteString, type Credentials, createFiles, type NewFile, readFiles } from "@guestwire/linux";
import {
  type BatchCall,
  BatchResultSchema,
  type ReadRequest,
  type ReadResponse,
  type WriteRequest,
} from "@guestwire/protocol";
import type { AgentContext } from "../context.ts";
import { Fault } from "../fault.ts";
import { checkId } from "../field-checks.ts";
import type { Answers } from "./answers.ts";
import { MAX_MARKS } from "./call-traces.ts";
import { attributesOf } from "./change.ts";
import { describe } from "./describe.ts";
import { pathOf, subjectOf } from "./place.ts";
import type { ProgressStore } from "./progress.ts";
import { checkpointFor } from "./read.ts";
import { FILE_MODE } from "./staged-file.ts";
import type { UndecidedIds } from "./undecided-ids.ts";
import type { Uploads } from "./uploads.ts";
import { versionOf } from "./versions.ts";

export type BatchResult = MessageInitShape<typeof BatchResultSchema>;

const MADE = create(BatchResultSchema);

/** `index` is the call's place in its batch. */
type Read = { index: number; path: ByteString; maxBytes: number };
type Write = NewFile & { index: number; id: string };

export class Shortcuts {
  constructor(
    private readonly context: Pick<AgentContext, "defaults">,
    private readonly answers: Answers,
    private readonly uploads: Uploads,
    private readonly progress: ProgressStore,
    private readonly undecided: UndecidedIds,
  ) {}

  /** Sets the results of those of `user`'s calls that it has made. */
  async take(
    calls: BatchCall[],
    user: string,
    credentials: Credentials | undefined,
    results: BatchResult[],
  ): Promise<void> {
    const reads: Read[] = [];
    const writes: Write[] = [];
    calls.forEach(({ kind }, index) => {
      if (kind.value?.user !== user) return;
      try {
        if (kind.case === "read" && isFromStart(kind.value)) reads.push(this.#readOf(kind.value, index));
        if (kind.case === "write" && isPlain(kind.value)) writes.push(this.#writeOf(kind.value, index));
      } catch (error) {
        if (!(error instanceof Fault)) throw error;
      }
    });
    if (reads.length > 0) await readTogether(reads, credentials, results);
    for (let at = 0; at < writes.length; at += MAX_MARKS)
      await this.#createTogether(writes.slice(at, at + MAX_MARKS), credentials, results);
  }

  #readOf(request: ReadRequest, index: number): Read {
    // A range that is longer than the file also finds its end.
    return { index, path: pathOf(request, this.context.defaults), maxBytes: Number(request.length) - 1 };
  }

  #writeOf(request: WriteRequest, index: number): Write {
    const { id, data } = request;
    const { mode = FILE_MODE, modifiedAt } = attributesOf(request);
    if (id !== "") checkId(id);
    this.answers.admit(id, request.instanceId);
    return { index, id, path: pathOf(request, this.context.defaults), data, mode, modifiedAt };
  }

  /** One stored step and one trace stand for all of the files. */
  async #createTogether(writes: Write[], credentials: Credentials | undefined, results: BatchResult[]): Promise<void> {
    const keepers = new Map<string, () => void>();
    const unused = writes.filter(({ id, path }) => {
      if (id === "") return true;
      if (keepers.has(id) || this.undecided.has(id) || this.uploads.has(id)) return false;
      const keepAnswer = this.answers.expectWrite(id, subjectOf("write", path));
      return keepAnswer && keepers.set(id, keepAnswer);
    });
    const release = this.undecided.hold([...keepers.keys()]);
    const progress = this.progress.begin({ id: "" }, credentials);
    const beginTrace = (files: Write[]) =>
      progress.beginStep({ kind: "new-files", ids: files.map(({ id }) => id), paths: files.map(({ path }) => path) });
    try {
      for (const { id, index } of await createFiles(unused, credentials, beginTrace)) {
        keepers.get(id)?.();
        results[index] = MADE;
      }
    } finally {
      progress.end();
      release();
    }
  }
}

async function readTogether(
  reads: Read[],
  credentials: Credentials | undefined,
  results: BatchResult[],
): Promise<void> {
  const files = await readFiles(reads, credentials);
  reads.forEach(({ index, path }, row) => {
    const found = files[row];
    if (!found) return;
    const { status, data } = found;
    const file = describe(path.slice(path.lastIndexOf("/") + 1), status);
    const checkpoint = checkpointFor(0, data.length, crc32(data));
    const version = versionOf(status);
    const value: ReadResponse = { $typeName: "guestwire.v1.ReadResponse", data, eof: true, file, version, checkpoint };
    results[index] = { $typeName: "guestwire.v1.BatchResult", kind: { case: "read", value } };
  });
}

function isFromStart({ offset, version, checkpoint }: ReadRequest): boolean {
  return offset === 0n && version === "" && checkpoint === "";
}

/** Whether it gives a whole file, and asks for nothing that takes more steps. */
function isPlain({ offset, more, sync, sparse, append, ifVersion }: WriteRequest): boolean {
  return offset === 0n && !more && !sync && !sparse && !append && ifVersion === "";
}
