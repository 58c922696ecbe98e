// FileService's requests, checked and handed to the part that carries each out.
import type { MessageInitShape } from "@bufbuild/protobuf";
import { type Credentials, makeCalls } from "@guestwire/linux";
import {
  type BatchCall,
  type BatchResultSchema,
  type ListDirectoryRequest,
  MAX_BATCH_CALLS,
  MAX_DIRECTORY_PAGE,
  MAX_READ_BYTES,
  type MakeDirectoryRequest,
  type MakeSymlinkRequest,
  type MoveRequest,
  type ReadRequest,
  type RemoveRequest,
  type SetAttributesRequest,
  type StatRequest,
  toErrorDetail,
  type WriteRequest,
} from "@guestwire/protocol";
import type { Engine } from "../engine/engine.ts";
import { Fault, invalid } from "../fault.ts";
import type { Capabilities } from "../system/capabilities.ts";
import { Answers, reused } from "./answers.ts";
import { type Attributes, DIRECTORY_MODE, makeDirectory, makeSymlink, move, remove, setAttributes } from "./change.ts";
import { EARLIEST_SECONDS, LATEST_SECONDS, listDirectory, stat } from "./describe.ts";
import { absolute, credentialsOf, nameOf, Place } from "./place.ts";
import { read, readStream } from "./read.ts";
import { Uploads } from "./uploads.ts";

/** How many of a batch's calls are at work at once. */
const BATCH_WIDTH = 8;

type Located = Pick<StatRequest, "path" | "pathBytes" | "user">;
type BatchResult = MessageInitShape<typeof BatchResultSchema>;

export class Files {
  readonly uploads: Uploads;
  readonly #answers = new Answers();
  /** Kept for one turn of the event loop, so that a batch reads the account files only now and then. */
  #account: { user: string; credentials: Credentials | undefined } | undefined;

  constructor(
    private readonly engine: Engine,
    private readonly capabilities: Capabilities,
  ) {
    this.uploads = new Uploads(engine.limits, this.#answers);
    // Makes the first thread for file calls now, since a guest that is out of processes could not.
    void makeCalls([], undefined, "stop");
  }

  async stat(request: StatRequest) {
    return { file: await stat(this.#place("stat", request), !request.noFollow) };
  }

  listDirectory(request: ListDirectoryRequest) {
    return listDirectory(this.#place("list", request), request.pageSize, request.pageToken);
  }

  read(request: ReadRequest) {
    return read(this.#place("read", request), request, this.engine.budget);
  }

  readStream(request: ReadRequest, send: Parameters<typeof readStream>[3]) {
    return readStream(this.#place("read", request), request, this.engine.budget, send);
  }

  write(request: WriteRequest) {
    const { createParents, exclusive, sync } = request;
    return this.uploads.write(request, () => [
      this.#place("write", request),
      { ...attributesOf(request), createParents, exclusive, sync },
    ]);
  }

  makeDirectory(request: MakeDirectoryRequest) {
    const { mode = DIRECTORY_MODE } = attributesOf(request);
    return this.#change("create", request, (place) => makeDirectory(place, mode, request.createParents));
  }

  makeSymlink(request: MakeSymlinkRequest) {
    const target = nameOf("target", request.target, request.targetBytes);
    const { modifiedAt } = attributesOf(request);
    return this.#change("create the link", request, (place) => makeSymlink(place, target, modifiedAt));
  }

  setAttributes(request: SetAttributesRequest) {
    const attributes = attributesOf(request);
    return this.#change("change", request, (place) => setAttributes(place, attributes));
  }

  move(request: MoveRequest) {
    const destination = absolute(
      nameOf("destination", request.destination, request.destinationBytes),
      this.engine.defaults,
    );
    return this.#change("move", request, (place) => move(place, destination, request.exclusive));
  }

  remove(request: RemoveRequest) {
    return this.#change("remove", request, (place) => remove(place, request.recursive, request.ignoreMissing));
  }

  async batch(calls: BatchCall[]): Promise<{ results: BatchResult[] }> {
    const { budget } = this.engine;
    const answerBytes = checkBatch(calls);
    budget.admit(answerBytes, "this batch");
    budget.add(answerBytes);
    const results: BatchResult[] = [];
    const waiting = calls.entries();
    const work = async (): Promise<void> => {
      for (const [index, call] of waiting) results[index] = await this.#batched(call).catch(toFailure);
    };
    await Promise.all(Array.from({ length: BATCH_WIDTH }, work)).finally(() => budget.add(-answerBytes));
    return { results };
  }

  async #batched({ kind }: BatchCall): Promise<BatchResult> {
    switch (kind.case) {
      case "read":
        return { kind: { case: "read", value: await this.read(kind.value) } };
      case "listDirectory":
        return { kind: { case: "listDirectory", value: await this.listDirectory(kind.value) } };
      case undefined:
        throw invalid("calls", "holds one of no kind that this agent knows");
      default:
        await this[kind.case](kind.value as never);
        return {};
    }
  }

  async #change(
    action: string,
    request: Located & { id: string },
    change: (place: Place) => Promise<void>,
  ): Promise<object> {
    const place = this.#place(action, request);
    if (this.uploads.has(request.id)) throw reused(request.id);
    await this.#answers.once(request.id, `${action} ${place.path}`, () => change(place));
    return {};
  }

  #place(action: string, request: Located): Place {
    const { defaults } = this.engine;
    const path = absolute(nameOf("path", request.path, request.pathBytes), defaults);
    if (request.user !== "") this.capabilities.require("user");
    const user = request.user || defaults.user;
    if (user === "") return new Place(action, path, undefined);
    if (this.#account?.user !== user) {
      this.#account = { user, credentials: credentialsOf(user) };
      setImmediate(() => {
        this.#account = undefined;
      });
    }
    return new Place(action, path, this.#account.credentials);
  }
}

function attributesOf({ mode, modifiedAt }: Attributes): Attributes {
  if (mode !== undefined && mode > 0o7777) throw invalid("mode", `is 0${mode.toString(8)}: give at most 07777`);
  const { seconds = 0n, nanos = 0 } = modifiedAt ?? {};
  if (seconds < EARLIEST_SECONDS || seconds > LATEST_SECONDS || nanos < 0 || nanos >= 1e9)
    throw invalid("modified_at", "is not a time in the years 1 to 9999");
  return { mode, modifiedAt };
}

/** Returns how many bytes of content the answer may hold. */
function checkBatch(calls: BatchCall[]): number {
  let bytes = 0;
  let entries = 0;
  for (const { kind } of calls) {
    if (kind.case === "read") bytes += Number(kind.value.length ?? Infinity);
    if (kind.case === "listDirectory") entries += kind.value.pageSize || Infinity;
  }
  if (calls.length > MAX_BATCH_CALLS) throw invalid("calls", `has ${calls.length}: give at most ${MAX_BATCH_CALLS}`);
  if (bytes > MAX_READ_BYTES)
    throw invalid("length", `must be set in each Read, and add up to at most ${MAX_READ_BYTES}`);
  if (entries > MAX_DIRECTORY_PAGE)
    throw invalid("page_size", `must be set in each ListDirectory, and add up to at most ${MAX_DIRECTORY_PAGE}`);
  return bytes;
}

function toFailure(error: unknown): BatchResult {
  if (!(error instanceof Fault)) throw error;
  return {
    kind: { case: "failure", value: { message: error.message, detail: toErrorDetail(error.code, error.facts) } },
  };
}
