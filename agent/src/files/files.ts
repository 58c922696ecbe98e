// The entry point of FileService. It validates each request, resolves its path and user, and passes it to the module
// that carries it out.
//
// A change goes through three layers. change-results.ts makes it idempotent under its id, file-locks.ts serializes it
// with other changes to the same file, and progress.ts records how far it has got, so that recover.ts can finish it if
// this process is killed.
import { type Credentials, makeCalls } from "@guestwire/linux";
import type {
  BatchCall,
  BatchRequest,
  EditRequest,
  FindRequest,
  ListDirectoryRequest,
  MakeDirectoryRequest,
  MakeSymlinkRequest,
  MoveRequest,
  ReadRequest,
  RemoveRequest,
  SetAttributesRequest,
  StatRequest,
  WriteRequest,
} from "@guestwire/protocol";
import type { AgentContext } from "../context.ts";
import { Fault, invalid, limitFacts } from "../fault.ts";
import type { Capabilities } from "../system/capabilities.ts";
import { credentialsFor } from "../users/credentials.ts";
import type { Account } from "../users/look-up.ts";
import { accountOf } from "../users/look-up.ts";
import { runBatch } from "./batch.ts";
import { BatchFastPath, type BatchResult } from "./batch-fast-path.ts";
import { attributesOf, DIRECTORY_MODE, makeDirectory, makeSymlink, remove, setAttributes } from "./change.ts";
import { type Answer, type Change, ChangeResults, reused } from "./change-results.ts";
import { textAndBytes } from "./describe.ts";
import { checkEdit, edit } from "./edit.ts";
import { withPathLocks } from "./file-locks.ts";
import { find } from "./find.ts";
import { Listings, MAX_LISTING_BYTES } from "./listings.ts";
import { move } from "./move.ts";
import { NameCache } from "./name-cache.ts";
import { Notes } from "./notes.ts";
import { absolute, type Located, nameOf, PathAccess, pathOf } from "./path-access.ts";
import { ProgressStore } from "./progress.ts";
import { read, readStream } from "./read.ts";
import { realPath } from "./real-path.ts";
import { recoverChange, recoverNotes } from "./recover.ts";
import { stat } from "./stat.ts";
import { UndecidedIds } from "./undecided-ids.ts";
import { Uploads, type WriteTarget, writeOptionsOf } from "./uploads.ts";

/**
 * The most file calls that may run at once. A call on a hung mount outlives its caller, so the limits on callers do not
 * bound them.
 */
const MAX_CALLS = 4096;
const LISTING_ADMISSION_BYTES = 128 * 1024;
/**
 * At start-up, the agent waits this long for recovery. Then it serves while recovery continues, which may have met a
 * hung mount.
 */
const RECOVERY_WAIT_MS = 5000;
/** After a takeover, file calls wait this long for recovery. Only the retry of an interrupted change waits longer. */
const TAKEOVER_WAIT_MS = 500;

export class Files {
  readonly uploads: Uploads;
  readonly #changeResults: ChangeResults;
  readonly #nameCache: NameCache;
  readonly #listings: Listings;
  readonly #progress: ProgressStore;
  readonly #undecided = new UndecidedIds();
  readonly #fastPath: BatchFastPath;
  /**
   * Pending during recovery after a takeover, when a file may still hold parts of two contents, or a directory a hidden
   * file.
   */
  #takingOver: Promise<void> | undefined;
  #calls = 0;

  constructor(
    private readonly context: AgentContext,
    private readonly capabilities: Capabilities,
    stateDirectory: string | undefined,
  ) {
    this.#progress = new ProgressStore(
      context.memory,
      context.budget,
      stateDirectory ? new Notes(stateDirectory) : undefined,
    );
    this.#changeResults = new ChangeResults(context);
    this.#nameCache = new NameCache(context.budget);
    this.#listings = new Listings(this.#nameCache);
    this.uploads = new Uploads(context, this.#changeResults);
    this.#fastPath = new BatchFastPath(context, this.#changeResults, this.uploads, this.#progress, this.#undecided);
    // Start the first worker thread now, because a guest that has run out of processes could not start it later.
    void makeCalls([], undefined, "stop");
  }

  /**
   * Finishes or cleans up the changes that an earlier process left half done, and resolves when the agent may serve. It
   * never rejects.
   */
  async recover(): Promise<void> {
    const { budget, memory } = this.context;
    const { inherited, notes } = this.#progress;
    const names = inherited.map(({ name }) => name);
    const work = inherited.splice(0).map((progress) => {
      const { id, step } = progress.stored;
      const release = this.#undecided.hold(step?.kind === "new-files" ? step.ids : [id]);
      return recoverChange(progress, this.#changeResults, budget).finally(release);
    });
    if (notes) work.push(recoverNotes(notes, budget, names));
    if (!memory.inherited) return atMost(RECOVERY_WAIT_MS, work);
    this.#takingOver = atMost(TAKEOVER_WAIT_MS, work).finally(() => {
      this.#takingOver = undefined;
    });
  }

  /**
   * Aborts open uploads when the agent shuts down, so that no hidden file is left. It does not wait for a hung mount.
   */
  async stop(): Promise<void> {
    await Promise.all([this.uploads.abortAll(), this.#takingOver]);
  }

  /** Runs a file call, and refuses it if MAX_CALLS are running already. Every file call must go through this. */
  async runCall<T>(work: () => Promise<T>): Promise<T> {
    this.context.refuseWhileStopping();
    if (this.#calls >= MAX_CALLS)
      throw new Fault(
        "QUOTA_EXCEEDED",
        `${this.#calls} file calls are at work: make fewer at once, or look for a hung mount`,
        limitFacts("maxStreams", this.context.limits.maxStreams),
      );
    this.#calls++;
    try {
      return await work();
    } finally {
      this.#calls--;
    }
  }

  /** Resolves a request's path and user, for a call that changes nothing. */
  resolveForReading(action: string, request: Located): Promise<PathAccess> {
    return this.#resolve(action, request);
  }

  async stat(request: StatRequest) {
    const found = await stat(await this.#resolve("stat", request), !request.noFollow);
    if (!request.withHome) return found;
    const { env, workspace } = this.context.defaults;
    return { ...found, home: env.HOME ?? (await this.#accountOf(request.user))?.home ?? workspace };
  }

  async listDirectory(request: ListDirectoryRequest) {
    const access = await this.#resolve("list", request);
    // A listing charges for its memory as it goes. This extra charge only makes a burst of listings queue when memory
    // is short.
    const giveBack = this.context.budget.borrow(LISTING_ADMISSION_BYTES, "this listing");
    return this.#listings.page(access, request, { bytes: MAX_LISTING_BYTES }).finally(giveBack);
  }

  async find(request: FindRequest) {
    const root = await this.#resolve(
      "search",
      request.expand ? { ...request, path: ".", pathBytes: new Uint8Array() } : request,
    );
    const giveBack = this.context.budget.borrow(LISTING_ADMISSION_BYTES, "this search");
    return find(root, request, this.#nameCache).finally(giveBack);
  }

  async realPath(request: Located) {
    const { text, bytes } = textAndBytes(await realPath(await this.#resolve("resolve", request)));
    return { path: text, pathBytes: bytes };
  }

  async read(request: ReadRequest, prepaid = false) {
    return read(await this.#resolve("read", request), request, prepaid);
  }

  async readStream(request: ReadRequest, send: Parameters<typeof readStream>[2]) {
    return readStream(await this.#resolve("read", request), request, send);
  }

  async write(request: WriteRequest, describesFile = true) {
    const { id, offset, path, pathBytes } = request;
    let first: WriteTarget | undefined;
    await this.#undecided.released(id);
    if (offset === 0n && (path !== "" || pathBytes.length > 0 || !this.uploads.knows(id))) {
      const access = await this.#resolve("write", request, { id, describesFile });
      first = [access, writeOptionsOf(request)];
    }
    while (this.#undecided.has(id)) await this.#undecided.released(id);
    return this.uploads.write(request, first, describesFile);
  }

  async abortWrite(id: string): Promise<object> {
    while (this.#undecided.has(id)) await this.#undecided.released(id);
    await this.uploads.abort(id);
    return {};
  }

  edit(request: EditRequest) {
    checkEdit(request);
    return this.#change("edit", request, (access) => edit(access, request));
  }

  makeDirectory(request: MakeDirectoryRequest) {
    const { mode = DIRECTORY_MODE } = attributesOf(request);
    return this.#change("create", request, (access) => makeDirectory(access, mode, request.createParents));
  }

  makeSymlink(request: MakeSymlinkRequest) {
    const target = nameOf("target", request.target, request.targetBytes);
    const { modifiedAt } = attributesOf(request);
    return this.#change("create the link", request, (access) =>
      withPathLocks([access], () => makeSymlink(access, target, modifiedAt)),
    );
  }

  setAttributes(request: SetAttributesRequest) {
    const attributes = attributesOf(request);
    return this.#change("change", request, (access) =>
      withPathLocks([access], () => setAttributes(access, attributes)),
    );
  }

  move(request: MoveRequest) {
    const destination = absolute(
      nameOf("destination", request.destination, request.destinationBytes),
      this.context.defaults,
    );
    return this.#change("move", request, (access) =>
      withPathLocks([access, access.at(destination)], () => move(access, destination, request.exclusive)),
    );
  }

  remove(request: RemoveRequest) {
    return this.#change("remove", request, (access) =>
      withPathLocks([access], () => remove(access, request.recursive, request.ignoreMissing)),
    );
  }

  async batch({ calls, instanceId }: BatchRequest): Promise<{ results: BatchResult[] }> {
    const results = await runBatch(calls, this.context.budget, {
      begin: () => this.#changeResults.checkInstance(instanceId),
      fastPath: (results) => this.#runFastPath(calls, results),
      alone: (call, allowance) => this.#batched(call, allowance),
    });
    return { results };
  }

  /**
   * Only the calls with the same user as the batch's first call can take the fast path. In a copy, that is all of them.
   */
  async #runFastPath(calls: BatchCall[], results: BatchResult[]): Promise<void> {
    const user = calls[0]?.kind.value?.user ?? "";
    // A failed user lookup is ignored here, because each call reports it when it is made alone.
    const credentials = await this.#credentialsOf(user).catch(() => null);
    if (credentials !== null) await this.#fastPath.take(calls, user, credentials, results);
  }

  async #batched({ kind }: BatchCall, allowance: { bytes: number }): Promise<BatchResult> {
    switch (kind.case) {
      case "read":
        return { kind: { case: "read", value: await this.read(kind.value, true) } };
      case "listDirectory":
        return {
          kind: {
            case: "listDirectory",
            value: await this.#listings.page(await this.#resolve("list", kind.value), kind.value, allowance),
          },
        };
      case "write":
        await this.write(kind.value, false);
        return {};
      case undefined:
        throw invalid("calls", "holds one of no kind that this agent knows");
      default:
        await this[kind.case](kind.value as never);
        return {};
    }
  }

  async #change(
    action: string,
    request: Located & { id: string; instanceId: string },
    change: (access: PathAccess) => Promise<Answer> | Promise<void>,
  ): Promise<Answer> {
    const { id, instanceId } = request;
    const access = await this.#resolve(action, request, { id, describesFile: true });
    while (this.#undecided.has(id)) await this.#undecided.released(id);
    if (this.uploads.has(id)) throw reused(id);
    return this.#changeResults
      .once({ id, instanceId, subject: access.subject, describesFile: true }, async () => (await change(access)) ?? {})
      .finally(() => access.progress?.end());
  }

  /**
   * Resolves a request's path and user. Pass `change` for a call that changes something. The caller must then end the
   * result's `progress`.
   */
  async #resolve(action: string, request: Located, change?: Change): Promise<PathAccess> {
    const { defaults, budget } = this.context;
    const path = pathOf(request, defaults);
    const credentials = await this.#credentialsOf(request.user);
    const access = new PathAccess(action, path, credentials, budget);
    if (!change) return access;
    const progress = this.#progress.begin({ ...change, subject: access.subject }, credentials);
    return new PathAccess(action, path, credentials, budget, progress);
  }

  /** Looks up a user's credentials, and also waits for any recovery after a takeover. */
  async #credentialsOf(user: string): Promise<Credentials | undefined> {
    const credentials = credentialsFor(await this.#accountOf(user));
    if (this.#takingOver) await this.#takingOver;
    return credentials;
  }

  #accountOf(named: string): Promise<Account> | undefined {
    if (named !== "") this.capabilities.require("user");
    const user = named || this.context.defaults.user;
    return user === "" ? undefined : accountOf(user);
  }
}

function atMost(waitMs: number, work: Promise<void>[]): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, waitMs);
    Promise.all(work).then(() => resolve(clearTimeout(timer)));
  });
}
