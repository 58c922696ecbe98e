// Makes file changes idempotent: it remembers the result of each change under the change's id, so that a retry gets the
// first result and does not make the change again.
//
// A result has two parts. The outcome (whether the change was made or failed) is small, and is always kept for
// id_memory_ms. When there is no space for more outcomes, new changes are refused. The detail (the written file's
// description, or the error) is much larger, and is dropped when memory is short. A retry that needs a dropped detail
// gets EXPIRED, with a message that states the outcome.
//
// Outcomes are stored in "generations". Each is a fixed-size hash table that takes new ids for a limited time, and is
// later deleted as a whole. Outcomes and details both lie in the shared memory, where the next serving process uses
// them as they are.
import { hash } from "node:crypto";
import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import type { ByteString } from "@guestwire/linux";
import { EditResponseSchema, type FileInfo, FileInfoSchema } from "@guestwire/protocol";
import { monotonicMs } from "../clock.ts";
import type { AgentContext } from "../context.ts";
import { Fault, invalid, limitFacts, quote } from "../fault.ts";
import { checkId } from "../field-checks.ts";
import type { ByteQueue } from "../memory/byte-queue.ts";
import { isAscii } from "./byte-strings.ts";
import { type IdHash, IdTable, SLOT_BYTES } from "./id-table.ts";

/** Shares of the budget: the most for ids, the most for details, and the amount of details that is never evicted. */
const SHARES = { ids: 1 / 4, details: 1 / 8, safeDetails: 1 / 64 };
const MIN_SLOTS = 256;
const MAX_SLOTS = 65_536;
/** A generation accepts new ids for this fraction of id_memory_ms. */
const GENERATION_SHARE = 1 / 10;
const GENERATION_PREFIX = "file-ids/";
/** Each stored detail begins with its length, in this many bytes. */
const LENGTH_BYTES = 4;
const NO_DETAIL = 0;
/** When memory is short, the oldest details are evicted this many bytes at a time. */
const DROP_BYTES = 1024;

/** The value stored with an id holds the outcome in its low two bits, and a hash of the change's subject above them. */
const OUTCOME = { done: 0, written: 1, failed: 2, writtenWithVersion: 3 };
const OUTCOMES = 4;
const ANY_SUBJECT = 0;

export type Answer = { file?: FileInfo; version?: string; replaced?: number };

export interface Change {
  id: string;
  instanceId?: string;
  /**
   * The action and the path. It detects an id that is reused for a different change. If absent, it matches any change.
   */
  subject?: string;
  /** Whether the answer describes the written file. The answer of a write in a batch does not. */
  describesFile?: boolean;
}

interface StoredGeneration {
  /** The range that the generation's hash table occupies in the ledger of ids. */
  from: number;
  to: number;
  /**
   * The offset of the generation's first detail in the ledger of details. An entry stores its detail's offset from
   * here, plus 1.
   */
  detailsFrom: number;
  closesAt: number;
}

interface Generation extends StoredGeneration {
  ids: IdTable;
}

export class ChangeResults {
  readonly #underWay = new Map<string, { subject: number; answer: Promise<Answer> }>();
  /** Oldest first. */
  readonly #generations: Generation[] = [];
  readonly #ids: ByteQueue;
  /**
   * Each detail is an error as JSON, a binary FileInfo (outcome `written`), or a binary EditResponse
   * (`writtenWithVersion`).
   */
  readonly #details: ByteQueue;

  constructor(private readonly context: Pick<AgentContext, "limits" | "budget" | "instanceId" | "memory">) {
    const { budget, memory } = context;
    this.#ids = memory.ledger("file-ids");
    this.#details = memory.ledger("file-answers");
    budget.add(this.#ids.length + this.#details.length);
    const stored = memory.settings.entries<StoredGeneration>(GENERATION_PREFIX).map(([, generation]) => generation);
    for (const generation of stored.sort((a, b) => a.from - b.from)) this.#use(generation);
    budget.addReclaimer((enough, purpose) => {
      const keptFrom = this.#details.end - Math.floor(budget.limit * SHARES.safeDetails);
      while (purpose !== "growth" && !enough() && this.#details.start < keptFrom)
        this.#dropTo(this.#details, Math.min(keptFrom, this.#details.start + DROP_BYTES));
    });
  }

  /** Makes the change, unless its id has been used before. In that case it returns the earlier result. */
  async once(change: Change, make: () => Promise<Answer>): Promise<Answer> {
    const { id, instanceId = "" } = change;
    if (id !== "") checkId(id);
    const earlier = id === "" ? undefined : this.#recall(change);
    if (earlier) return earlier;
    this.admit(id, instanceId);
    return id === "" ? make() : this.record(change, make());
  }

  /** Throws unless a new change may begin: the instance id must match, and there must be space for its id. */
  admit(id: string, instanceId: string): void {
    this.checkInstance(instanceId);
    const { budget, limits } = this.context;
    if (id === "" || this.#ids.length < budget.limit * SHARES.ids) return;
    const message = `the ids of recent file changes fill their part of memory_budget_bytes (${budget.limit}): retry when some are older than id_memory_ms (${limits.idMemoryMs})`;
    throw new Fault("QUOTA_EXCEEDED", message, limitFacts("memoryBudgetBytes", budget.limit));
  }

  checkInstance(instanceId: string): void {
    if (instanceId === "" || instanceId === this.context.instanceId) return;
    const message =
      "the agent has restarted or was restored, so it is unknown whether this change was made before: look at the files";
    throw new Fault("INTERRUPTED", message, { field: "instance_id" });
  }

  /** Registers a change that has been admitted and is running, and stores its result when it settles. */
  record(change: Change, answer: Promise<Answer>): Promise<Answer> {
    const { id } = change;
    this.#underWay.set(id, { subject: hashOfSubject(change.subject), answer });
    answer.then(
      (result) => {
        this.#underWay.delete(id);
        this.#keepAnswer(change, result);
      },
      (error) => {
        this.#underWay.delete(id);
        // A refusal for lack of memory is not stored, because the caller is meant to retry under the same id.
        if (!(error instanceof Fault && error.code === "QUOTA_EXCEEDED")) this.#keepFailure(change, error);
      },
    );
    return answer;
  }

  /**
   * For a write on the batch fast path. Returns undefined if the id has been used. Otherwise it returns a function that
   * stores the result, to be called once the file is written. Until then, the caller must block other calls with that
   * id.
   */
  expectWrite(id: string, subject: string): (() => void) | undefined {
    const idHash = hashOf(id);
    if (this.#underWay.has(id) || this.#find(idHash)) return undefined;
    return () => this.#keep(idHash, subject, OUTCOME.written, undefined);
  }

  #keepAnswer({ id, subject, describesFile }: Change, answer: Answer): void {
    const detail =
      answer.file && describesFile ? toBinary(EditResponseSchema, create(EditResponseSchema, answer)) : undefined;
    this.#keep(hashOf(id), subject, answer.file ? OUTCOME.writtenWithVersion : OUTCOME.done, detail);
  }

  #keepFailure(change: Change, error: unknown): void {
    const parts = error instanceof Fault && [error.code, error.message, error.facts];
    this.#keep(
      hashOf(change.id),
      change.subject,
      OUTCOME.failed,
      parts ? Buffer.from(JSON.stringify(parts)) : undefined,
    );
  }

  /**
   * Whether `instanceId` is the current one, which means that the agent has not restarted or been restored since the
   * caller learned it.
   */
  isThisInstance(instanceId: string): boolean {
    return instanceId === this.context.instanceId;
  }

  has(id: string): boolean {
    return this.#underWay.has(id) || this.#find(hashOf(id)) !== undefined;
  }

  #recall({ id, subject: text, describesFile }: Change): Promise<Answer> | Answer | undefined {
    const requireSubject = (known: number): void => {
      if (text !== undefined && known !== ANY_SUBJECT && known !== hashOfSubject(text)) throw reused(id);
    };
    const underWay = this.#underWay.get(id);
    if (underWay) {
      requireSubject(underWay.subject);
      return underWay.answer;
    }
    const found = this.#find(hashOf(id));
    if (!found) return undefined;
    const { value, detailAt } = found;
    requireSubject(Math.floor(value / OUTCOMES));
    const detail = this.#detailAt(detailAt);
    if (value % OUTCOMES === OUTCOME.failed) {
      if (!detail) throw expired(id, "failed");
      throw new Fault(...(JSON.parse(detail.toString()) as ConstructorParameters<typeof Fault>));
    }
    if (value % OUTCOMES === OUTCOME.done || !describesFile) return {};
    if (!detail) throw expired(id, "was made");
    if (value % OUTCOMES === OUTCOME.written) return { file: fromBinary(FileInfoSchema, detail) };
    const { file, version, replaced } = fromBinary(EditResponseSchema, detail);
    return { file, version, replaced };
  }

  #find(idHash: IdHash): { value: number; detailAt: number | undefined } | undefined {
    for (const { ids, detailsFrom } of this.#generations) {
      const entry = ids.get(idHash);
      if (!entry) continue;
      return { value: entry.value, detailAt: entry.detail === NO_DETAIL ? undefined : detailsFrom + entry.detail - 1 };
    }
    return undefined;
  }

  #detailAt(at: number | undefined): Buffer | undefined {
    if (at === undefined || at < this.#details.start) return undefined;
    const read = (from: number, bytes: number): Buffer => Buffer.concat(this.#details.views(from, from + bytes));
    return read(at + LENGTH_BYTES, read(at, LENGTH_BYTES).readUInt32LE());
  }

  #keep(idHash: IdHash, subject: string | undefined, outcome: number, detail: Uint8Array | undefined): void {
    const { ids, detailsFrom } = this.#openGeneration();
    // The detail is stored before the id, so that a kill cannot leave an id that points to a partial detail.
    const detailOffset = detail ? this.#addDetail(detail) - detailsFrom + 1 : NO_DETAIL;
    ids.add(idHash, { value: hashOfSubject(subject) * OUTCOMES + outcome, detail: detailOffset });
  }

  /** Appends a detail, and returns its offset in the ledger. */
  #addDetail(detail: Uint8Array): number {
    const { budget } = this.context;
    const at = this.#details.end;
    const bytes = Buffer.allocUnsafe(LENGTH_BYTES + detail.length);
    bytes.set(detail, bytes.writeUInt32LE(detail.length));
    budget.add(bytes.length);
    this.#details.append(bytes);
    const share = budget.used <= budget.limit ? SHARES.details : SHARES.safeDetails;
    this.#dropTo(this.#details, this.#details.end - Math.floor(budget.limit * share));
    return at;
  }

  /**
   * Returns the generation that accepts new ids, creating one if needed. A generation that filled up is followed by a
   * larger one, so an idle agent uses little memory and a busy one has few tables to search.
   */
  #openGeneration(): Generation {
    const { budget, limits, memory } = this.context;
    const now = monotonicMs();
    const newest = this.#generations.at(-1);
    if (newest && !newest.ids.full && now < newest.closesAt) return newest;
    const mostSlots = Math.min(MAX_SLOTS, Math.floor((budget.limit * SHARES.ids) / SLOT_BYTES / 16));
    const slots = Math.max(MIN_SLOTS, newest?.ids.full ? Math.min(2 * newest.ids.slots, mostSlots) : 0);
    const from = this.#ids.end;
    budget.add(slots * SLOT_BYTES);
    this.#ids.append(new Uint8Array(slots * SLOT_BYTES));
    const closesAt = now + limits.idMemoryMs * GENERATION_SHARE;
    const stored = { from, to: this.#ids.end, detailsFrom: this.#details.end, closesAt };
    memory.settings.set(GENERATION_PREFIX + from, stored);
    return this.#use(stored);
  }

  #use(stored: StoredGeneration): Generation {
    const generation = { ...stored, ids: new IdTable(this.#ids.views(stored.from, stored.to)) };
    this.#generations.push(generation);
    const inMs = (time: number): number => Math.max(0, time - monotonicMs());
    const forgetsAt = stored.closesAt + this.context.limits.idMemoryMs;
    // Two timers in sequence, because the total delay may exceed the maximum of one.
    const closed = (): void => void setTimeout(() => this.#forgetUpTo(generation), inMs(forgetsAt)).unref();
    setTimeout(closed, inMs(stored.closesAt)).unref();
    return generation;
  }

  #forgetUpTo(last: Generation): void {
    for (const { from } of this.#generations.splice(0, this.#generations.indexOf(last) + 1))
      this.context.memory.settings.delete(GENERATION_PREFIX + from);
    const [oldest] = this.#generations;
    this.#dropTo(this.#ids, oldest?.from ?? this.#ids.end);
    this.#dropTo(this.#details, oldest?.detailsFrom ?? this.#details.end);
  }

  #dropTo(ledger: ByteQueue, offset: number): void {
    if (offset <= ledger.start) return;
    const bytes = offset - ledger.start;
    ledger.dropTo(offset);
    this.context.budget.add(-bytes);
  }
}

export function reused(id: string): Error {
  return invalid("id", `${quote(id)} was used for another change: make up a new one for each`);
}

function expired(id: string, ending: string): Fault {
  return new Fault(
    "EXPIRED",
    `the change ${quote(id)} ${ending}, and the rest of its answer is no longer kept: look at the file`,
  );
}

function hashOf(text: ByteString): IdHash {
  // Hashing a string to a string costs a third of what it does with buffers.
  const digest = hash("sha256", isAscii(text) ? text : Buffer.from(text, "latin1"), "binary");
  const wordAt = (at: number): number =>
    (digest.charCodeAt(at) |
      (digest.charCodeAt(at + 1) << 8) |
      (digest.charCodeAt(at + 2) << 16) |
      (digest.charCodeAt(at + 3) << 24)) >>>
    0;
  return { low: wordAt(0), high: wordAt(4) };
}

function hashOfSubject(subject: string | undefined): number {
  return subject === undefined ? ANY_SUBJECT : Math.floor(hashOf(subject).low / OUTCOMES) || 1;
}
