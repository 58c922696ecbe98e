// The fast path of Batch. In the batches of a copy, most calls create a new file or read a whole one. Those calls are
// made here, many in each round trip to a worker thread, with the same effects and answers as they have alone. A call
// that is unusual or that fails is left without a result. It is then made on the general path, which also produces its
// error.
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
import { MAX_MARKS } from "./call-traces.ts";
import { attributesOf } from "./change.ts";
import type { ChangeResults } from "./change-results.ts";
import { describe } from "./describe.ts";
import { pathOf, subjectOf } from "./path-access.ts";
import type { ProgressStore } from "./progress.ts";
import { checkpointFor } from "./read.ts";
import { FILE_MODE } from "./staged-file.ts";
import type { UndecidedIds } from "./undecided-ids.ts";
import type { Uploads } from "./uploads.ts";
import { versionOf } from "./versions.ts";

export type BatchResult = MessageInitShape<typeof BatchResultSchema>;

const MADE = create(BatchResultSchema);

/** `index` is the call's position in its batch. */
type Read = { index: number; path: ByteString; maxBytes: number };
type Write = NewFile & { index: number; id: string };

export class BatchFastPath {
  constructor(
    private readonly context: Pick<AgentContext, "defaults">,
    private readonly changeResults: ChangeResults,
    private readonly uploads: Uploads,
    private readonly progress: ProgressStore,
    private readonly undecided: UndecidedIds,
  ) {}

  /** Makes those calls of `user` that qualify, and sets their entries in `results`. */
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
    // Only a file that is shorter than the range qualifies, because only then does the general path report end of file.
    return { index, path: pathOf(request, this.context.defaults), maxBytes: Number(request.length) - 1 };
  }

  #writeOf(request: WriteRequest, index: number): Write {
    const { id, data } = request;
    const { mode = FILE_MODE, modifiedAt } = attributesOf(request);
    if (id !== "") checkId(id);
    this.changeResults.admit(id, request.instanceId);
    return { index, id, path: pathOf(request, this.context.defaults), data, mode, modifiedAt };
  }

  /** Creates the files. They share one stored step and one trace. */
  async #createTogether(writes: Write[], credentials: Credentials | undefined, results: BatchResult[]): Promise<void> {
    const keepers = new Map<string, () => void>();
    const unused = writes.filter(({ id, path }) => {
      if (id === "") return true;
      if (keepers.has(id) || this.undecided.has(id) || this.uploads.has(id)) return false;
      const keepAnswer = this.changeResults.expectWrite(id, subjectOf("write", path));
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

/** Whether a write carries a whole file, and asks for nothing that needs further steps. */
function isPlain({ offset, more, sync, sparse, append, ifVersion }: WriteRequest): boolean {
  return offset === 0n && !more && !sync && !sparse && !append && ifVersion === "";
}
