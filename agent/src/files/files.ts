// FileService's requests, checked and handed to the part that carries each out.
import { type Credentials, makeCalls } from "@guestwire/linux";
import {
  type BatchCall,
  type BatchRequest,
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
import { credentialsFor } from "../engine/start/plan.ts";
import type { Account } from "../engine/start/users.ts";
import { Fault, invalid, limitFacts } from "../fault.ts";
import type { Capabilities } from "../system/capabilities.ts";
import { Answers, type Change, reused } from "./answers.ts";
import { attributesOf, DIRECTORY_MODE, makeDirectory, makeSymlink, remove, setAttributes } from "./change.ts";
import { stat } from "./describe.ts";
import { Listings } from "./listings.ts";
import { move } from "./move.ts";
import { Notes } from "./notes.ts";
import { absolute, accountOf, type Located, nameOf, Place, pathOf } from "./place.ts";
import { ProgressStore } from "./progress.ts";
import { DEFAULT_ANSWER_BYTES, read, readStream } from "./read.ts";
import { recoverChange, recoverNotes } from "./recover.ts";
import { type BatchResult, Shortcuts } from "./shortcuts.ts";
import { UndecidedIds } from "./undecided-ids.ts";
import { Uploads, type WriteTarget } from "./uploads.ts";

/** A call on a hung mount outlives its caller, so the bounds on callers do not bound these. */
const MAX_CALLS = 4096;
/** How many of a batch's calls are at work at once. */
const BATCH_WIDTH = 8;
/** The most that a result takes on the wire, beside a file's content or a directory's entries. */
const RESULT_WIRE_BYTES = 900;
/** How much of an answer may be the entries of directories. Reads in a batch leave them the least of this. */
const MAX_LISTING_BYTES = 2 * 1024 * 1024;
const MIN_LISTING_BYTES = 32 * 1024;
const LISTING_TURN_BYTES = 128 * 1024;
/** What a result and a directory's entry take in memory, beside their names. */
const RESULT_BYTES = 1024;
/** After this the agent serves while its recovery goes on, since that may have met a hung mount. */
const RECOVERY_WAIT_MS = 5000;
/** The same for file calls after a takeover, where only the repeat of a change that was cut short waits longer. */
const TAKEOVER_WAIT_MS = 500;

export class Files {
  readonly uploads: Uploads;
  readonly #answers: Answers;
  readonly #listings: Listings;
  readonly #progress: ProgressStore;
  readonly #undecided = new UndecidedIds();
  readonly #shortcuts: Shortcuts;
  /** While this lasts, a file may hold parts of two contents, or a directory a hidden name. */
  #takingOver: Promise<void> | undefined;
  #calls = 0;

  constructor(
    private readonly engine: Engine,
    private readonly capabilities: Capabilities,
    stateDirectory: string | undefined,
  ) {
    this.#progress = new ProgressStore(
      engine.memory,
      engine.budget,
      stateDirectory ? new Notes(stateDirectory) : undefined,
    );
    this.#answers = new Answers(engine);
    this.#listings = new Listings(engine.budget);
    this.uploads = new Uploads(engine, this.#answers);
    this.#shortcuts = new Shortcuts(engine.defaults, this.#answers, this.uploads, this.#progress, this.#undecided);
    // Makes the first thread for file calls now, since a guest that is out of processes could not.
    void makeCalls([], undefined, "stop");
  }

  /** Deals with what was left half done, and resolves when the agent may serve. It never fails. */
  async recover(): Promise<void> {
    const { budget, memory } = this.engine;
    const { inherited, notes } = this.#progress;
    const names = inherited.map(({ name }) => name);
    const work = inherited.splice(0).map((progress) => {
      const { id, step } = progress.stored;
      const release = this.#undecided.hold(step?.kind === "new-files" ? step.ids : [id]);
      return recoverChange(progress, this.#answers, budget).finally(release);
    });
    if (notes) work.push(recoverNotes(notes, budget, names));
    if (!memory.inherited) return atMost(RECOVERY_WAIT_MS, work);
    this.#takingOver = atMost(TAKEOVER_WAIT_MS, work).finally(() => {
      this.#takingOver = undefined;
    });
  }

  /** At the agent's end, so that no hidden name is left. It does not wait for a hung mount. */
  async stop(): Promise<void> {
    await Promise.all([this.uploads.abortAll(), this.#takingOver]);
  }

  /** Every file call runs within this, which bounds how many there are. */
  async atWork<T>(work: () => Promise<T>): Promise<T> {
    this.engine.refuseWhileStopping();
    if (this.#calls >= MAX_CALLS)
      throw new Fault(
        "QUOTA_EXCEEDED",
        `${this.#calls} file calls are at work: make fewer at once, or look for a hung mount`,
        limitFacts("maxStreams", this.engine.limits.maxStreams),
      );
    this.#calls++;
    try {
      return await work();
    } finally {
      this.#calls--;
    }
  }

  /** The request's path with its user's rights, for a call that changes nothing. */
  placeToRead(action: string, request: Located): Promise<Place> {
    return this.#place(action, request);
  }

  async stat(request: StatRequest) {
    const file = await stat(await this.#place("stat", request), !request.noFollow);
    if (!request.withHome) return { file };
    const { env, workspace } = this.engine.defaults;
    return { file, home: env.HOME ?? (await this.#accountOf(request.user))?.home ?? workspace };
  }

  async listDirectory(request: ListDirectoryRequest) {
    const place = await this.#place("list", request);
    // A listing charges for what it holds as it goes. This is only so that a burst of them takes turns.
    const giveBack = this.engine.budget.borrow(LISTING_TURN_BYTES, "this listing");
    return this.#listings.page(place, request, { bytes: MAX_LISTING_BYTES }).finally(giveBack);
  }

  async read(request: ReadRequest, prepaid = false) {
    return read(await this.#place("read", request), request, prepaid);
  }

  async readStream(request: ReadRequest, send: Parameters<typeof readStream>[2]) {
    return readStream(await this.#place("read", request), request, send);
  }

  async write(request: WriteRequest, describesFile = true) {
    const { id, offset, path, pathBytes, createParents, exclusive, sync, keepMode, force, sparse } = request;
    let first: WriteTarget | undefined;
    await this.#undecided.released(id);
    if (offset === 0n && (path !== "" || pathBytes.length > 0 || !this.uploads.knows(id))) {
      const place = await this.#place("write", request, { id, describesFile });
      first = [place, { ...attributesOf(request), createParents, exclusive, sync, keepMode, force, sparse }];
    }
    while (this.#undecided.has(id)) await this.#undecided.released(id);
    return this.uploads.write(request, first, describesFile);
  }

  async abortWrite(id: string): Promise<object> {
    while (this.#undecided.has(id)) await this.#undecided.released(id);
    await this.uploads.abort(id);
    return {};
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

  async batch({ calls, instanceId }: BatchRequest): Promise<{ results: BatchResult[] }> {
    const { budget } = this.engine;
    const contentBytes = checkBatch(calls);
    this.#answers.checkInstance(instanceId);
    let heldBytes = contentBytes + calls.length * RESULT_BYTES;
    budget.admit(heldBytes, "this batch");
    budget.add(heldBytes);
    const leftBytes = DEFAULT_ANSWER_BYTES - calls.length * RESULT_WIRE_BYTES - contentBytes;
    const room = { bytes: Math.min(MAX_LISTING_BYTES, Math.max(MIN_LISTING_BYTES, leftBytes)) };
    const results: BatchResult[] = [];
    const waiting = calls.entries();
    const work = async (): Promise<void> => {
      for (const [index, call] of waiting) {
        if (results[index]) continue;
        const result = await this.#batched(call, room).catch(toFailure);
        results[index] = result;
        // A page's own charge has just ended, so there is room for this one.
        const pageBytes =
          result.kind?.case === "listDirectory" ? (result.kind.value.entries?.length ?? 0) * RESULT_BYTES : 0;
        heldBytes += pageBytes;
        budget.add(pageBytes);
      }
    };
    try {
      await this.#takeShortcuts(calls, results);
      const outcomes = await Promise.allSettled(Array.from({ length: BATCH_WIDTH }, work));
      for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
    } finally {
      budget.add(-heldBytes);
    }
    return { results };
  }

  /** A copy has one user, so only the calls of the batch's first are looked at. */
  async #takeShortcuts(calls: BatchCall[], results: BatchResult[]): Promise<void> {
    const user = calls[0]?.kind.value?.user ?? "";
    // Each call reports a failed look-up by itself.
    const credentials = await this.#credentialsOf(user).catch(() => null);
    if (credentials !== null) await this.#shortcuts.take(calls, user, credentials, results);
  }

  async #batched({ kind }: BatchCall, room: { bytes: number }): Promise<BatchResult> {
    switch (kind.case) {
      case "read":
        return { kind: { case: "read", value: await this.read(kind.value, true) } };
      case "listDirectory":
        return {
          kind: {
            case: "listDirectory",
            value: await this.#listings.page(await this.#place("list", kind.value), kind.value, room),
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
    change: (place: Place) => Promise<void>,
  ): Promise<object> {
    const { id, instanceId } = request;
    const place = await this.#place(action, request, { id });
    while (this.#undecided.has(id)) await this.#undecided.released(id);
    if (this.uploads.has(id)) throw reused(id);
    return this.#answers
      .once({ id, instanceId, subject: place.subject }, () => change(place).then(() => ({})))
      .finally(() => place.progress?.end());
  }

  /** `change` is given for a call that changes something. Its maker must end the place's progress. */
  async #place(action: string, request: Located, change?: Change): Promise<Place> {
    const { defaults, budget } = this.engine;
    const path = pathOf(request, defaults);
    const credentials = await this.#credentialsOf(request.user);
    const place = new Place(action, path, credentials, budget);
    if (!change) return place;
    const progress = this.#progress.begin({ ...change, subject: place.subject }, credentials);
    return new Place(action, path, credentials, budget, progress);
  }

  /** It also waits until the files may be used. */
  async #credentialsOf(user: string): Promise<Credentials | undefined> {
    const credentials = credentialsFor(await this.#accountOf(user));
    if (this.#takingOver) await this.#takingOver;
    return credentials;
  }

  #accountOf(named: string): Promise<Account> | undefined {
    if (named !== "") this.capabilities.require("user");
    const user = named || this.engine.defaults.user;
    return user === "" ? undefined : accountOf(user);
  }
}

function atMost(waitMs: number, work: Promise<void>[]): Promise<void> {
  return new Promise((resolve) => {
    const patience = setTimeout(resolve, waitMs);
    Promise.all(work).then(() => resolve(clearTimeout(patience)));
  });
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
