// Remembers each change by its id, so that one that is sent again is not made again.
//
// That a change was made, or failed, is kept for id_memory_ms whatever happens: when there is no room for more ids, new
// changes are refused. The rest of an answer (the written file's description, or the error) is much larger, and gives
// way when memory is short. A repeat that needs it then gets an error that says how the change ended.
//
// Both are in the shared memory, and the next serving process uses them where they lie.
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

/** The most of the budget that ids may take, the most that details may, and how much of these is never given up. */
const SHARES = { ids: 1 / 4, details: 1 / 8, safeDetails: 1 / 64 };
const MIN_SLOTS = 256;
const MAX_SLOTS = 65_536;
/** A generation takes ids for this part of id_memory_ms, and is forgotten as a whole. */
const GENERATION_SHARE = 1 / 10;
const GENERATION_PREFIX = "file-ids/";
/** A detail begins with its length. */
const LENGTH_BYTES = 4;
const NO_DETAIL = 0;
/** When memory is short, details are given up this many bytes at a time. */
const DROP_BYTES = 1024;

/** The number that is kept with an id has its outcome in the low bits, and above those a hash of its subject. */
const OUTCOME = { done: 0, written: 1, failed: 2, writtenWithVersion: 3 };
const OUTCOMES = 4;
const ANY_SUBJECT = 0;

export type Answer = { file?: FileInfo; version?: string; replaced?: number };

export interface Change {
  id: string;
  instanceId?: string;
  /** Tells changes apart. With none, it matches any. */
  subject?: string;
  /** Whether the caller is told about the written file. A batch's is not. */
  describesFile?: boolean;
}

interface StoredGeneration {
  /** Where its table lies in the ledger of ids. */
  from: number;
  to: number;
  /** Where its first detail lies in the ledger of details. An id's entry counts from here, and from 1. */
  detailsFrom: number;
  closesAt: number;
}

interface Generation extends StoredGeneration {
  ids: IdTable;
}

export class Answers {
  readonly #underWay = new Map<string, { subject: number; answer: Promise<Answer> }>();
  /** The oldest comes first. */
  readonly #generations: Generation[] = [];
  readonly #ids: ByteQueue;
  /** Each is an error as JSON, or in binary a FileInfo, or for `writtenWithVersion` an EditResponse. */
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

  /** Makes the change, unless its id has been used. */
  async once(change: Change, make: () => Promise<Answer>): Promise<Answer> {
    const { id, instanceId = "" } = change;
    if (id !== "") checkId(id);
    const earlier = id === "" ? undefined : this.#recall(change);
    if (earlier) return earlier;
    this.admit(id, instanceId);
    return id === "" ? make() : this.record(change, make());
  }

  /** Throws unless a change that is not known may begin. */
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

  /** For a change that has been admitted, and is under way. */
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
        // A change that was refused for lack of room is to be sent again.
        if (!(error instanceof Fault && error.code === "QUOTA_EXCEEDED")) this.#keepFailure(change, error);
      },
    );
    return answer;
  }

  /**
   * For a batch's write that is made together with others. Undefined if the id has been used, and otherwise what keeps
   * the answer once the file is written. Until then, the caller must hold back other calls under that id.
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

  /** Whether a caller that gives this id has been talking to this agent ever since it got it. */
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
    // The detail comes first, so that no id leads to one that a kill has cut short.
    const place = detail ? this.#addDetail(detail) - detailsFrom + 1 : NO_DETAIL;
    ids.add(idHash, { value: hashOfSubject(subject) * OUTCOMES + outcome, detail: place });
  }

  /** Returns its offset. */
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

  /** One that filled up is followed by a larger one, so that an idle agent holds little and a busy one has few. */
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
    // Two timers, since the sum may be too long for one.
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
  // Strings in and out cost a third of what buffers do.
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
