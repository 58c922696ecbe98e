// Remembers each change by its id, so that one that is sent again is not made again.
//
// That a change was made, or failed, is kept for id_memory_ms whatever happens: when there is no room for more ids, new
// changes are refused. The rest of an answer (the written file's description, or the error) is much larger, and gives
// way when memory is short. A repeat that needs it then gets an error that says how the change ended.
import { createHash } from "node:crypto";
import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import { FileInfoSchema } from "@guestwire/protocol";
import type { Engine } from "../engine/engine.ts";
import { checkId } from "../engine/start/validate.ts";
import { Fault, invalid, limitFacts, quote } from "../fault.ts";
import type { FileFacts } from "./describe.ts";
import { IdTable, SLOT_BYTES } from "./id-table.ts";

/** The most of the budget that ids may take, the most that details may, and how much of these is never given up. */
const SHARES = { ids: 1 / 4, details: 1 / 8, safeDetails: 1 / 64 };
const MIN_SLOTS = 256;
const MAX_SLOTS = 65_536;
/** A generation takes ids for this part of id_memory_ms, and is forgotten as a whole. */
const GENERATION_SHARE = 1 / 10;
/** What a map's entry and its two strings cost beside their characters. */
const DETAIL_BYTES = 128;

/** The number that is kept with an id has its outcome in the low bits, and above those a hash of its subject. */
const OUTCOME = { done: 0, written: 1, failed: 2 };
const OUTCOMES = 4;
const ANY_SUBJECT = 0;

export type Answer = { file?: FileFacts };

interface Change {
  id: string;
  instanceId?: string;
  /** Tells changes apart. With none, it matches any. */
  subject?: string;
  /** Whether the caller is told about the written file. A batch's is not. */
  describesFile?: boolean;
}

interface Generation {
  ids: IdTable;
  /** By id: a written file's description in its binary form, or an error as JSON. */
  details: Map<string, string>;
  closesAt: number;
}

export class Answers {
  readonly #underWay = new Map<string, { subject: number; answer: Promise<Answer> }>();
  /** The oldest comes first. */
  readonly #generations: Generation[] = [];
  #idBytes = 0;
  #detailBytes = 0;

  constructor(private readonly engine: Pick<Engine, "limits" | "budget" | "instanceId">) {
    const { budget } = engine;
    budget.addRelief((enough, purpose) => {
      if (purpose !== "growth")
        this.#dropDetailsUntil(() => enough() || this.#detailBytes <= budget.limit * SHARES.safeDetails);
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
    const { budget, limits } = this.engine;
    if (id === "" || this.#idBytes < budget.limit * SHARES.ids) return;
    const message = `the ids of recent file changes fill their part of memory_budget_bytes (${budget.limit}): retry when some are older than id_memory_ms (${limits.idMemoryMs})`;
    throw new Fault("QUOTA_EXCEEDED", message, limitFacts("memoryBudgetBytes", budget.limit));
  }

  checkInstance(instanceId: string): void {
    if (instanceId === "" || instanceId === this.engine.instanceId) return;
    const message =
      "the agent has restarted or was restored, so it is unknown whether this change was made before: look at the files";
    throw new Fault("INTERRUPTED", message, { field: "instance_id" });
  }

  /** For a change that has been admitted, and is under way. */
  record({ id, subject: text, describesFile }: Change, answer: Promise<Answer>): Promise<Answer> {
    const subject = hashOfSubject(text);
    const keep = (outcome: number, detail?: string): void => this.#keep(id, subject * OUTCOMES + outcome, detail);
    this.#underWay.set(id, { subject, answer });
    answer.then(
      ({ file }) => {
        this.#underWay.delete(id);
        keep(file ? OUTCOME.written : OUTCOME.done, file && describesFile ? packFile(file) : undefined);
      },
      (error) => {
        this.#underWay.delete(id);
        if (!(error instanceof Fault)) keep(OUTCOME.failed);
        // A change that was refused for lack of room is to be sent again.
        else if (error.code !== "QUOTA_EXCEEDED")
          keep(OUTCOME.failed, JSON.stringify([error.code, error.message, error.facts]));
      },
    );
    return answer;
  }

  has(id: string): boolean {
    return this.#underWay.has(id) || this.#find(id) !== undefined;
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
    const found = this.#find(id);
    if (!found) return undefined;
    const { value, detail } = found;
    requireSubject(Math.floor(value / OUTCOMES));
    if (value % OUTCOMES === OUTCOME.failed)
      throw detail ? new Fault(...(JSON.parse(detail) as ConstructorParameters<typeof Fault>)) : expired(id, "failed");
    if (value % OUTCOMES === OUTCOME.done || !describesFile) return {};
    if (!detail) throw expired(id, "was made");
    return { file: fromBinary(FileInfoSchema, Buffer.from(detail, "latin1")) };
  }

  #find(id: string): { value: number; detail: string | undefined } | undefined {
    const hash = hashOf(id);
    for (const { ids, details } of this.#generations) {
      const value = ids.get(hash);
      if (value !== undefined) return { value, detail: details.get(id) };
    }
    return undefined;
  }

  #keep(id: string, value: number, detail: string | undefined): void {
    const { ids, details } = this.#openGeneration();
    ids.add(hashOf(id), value);
    if (detail === undefined) return;
    details.set(id, detail);
    this.#chargeDetail(id, detail, 1);
    const { budget } = this.engine;
    const share = budget.used <= budget.limit ? SHARES.details : SHARES.safeDetails;
    // Many go at once, since a map is slow to give up its first entry again and again.
    if (this.#detailBytes > budget.limit * share)
      this.#dropDetailsUntil(() => this.#detailBytes <= (budget.limit * share * 7) / 8);
  }

  /** One that filled up is followed by a larger one, so that an idle agent holds little and a busy one has few. */
  #openGeneration(): Generation {
    const { budget, limits } = this.engine;
    const now = performance.now();
    const newest = this.#generations.at(-1);
    if (newest && !newest.ids.full && now < newest.closesAt) return newest;
    const mostSlots = Math.min(MAX_SLOTS, Math.floor((budget.limit * SHARES.ids) / SLOT_BYTES / 16));
    const slots = Math.max(MIN_SLOTS, newest?.ids.full ? Math.min(2 * newest.ids.slots, mostSlots) : 0);
    const openMs = limits.idMemoryMs * GENERATION_SHARE;
    const generation = { ids: new IdTable(slots), details: new Map(), closesAt: now + openMs };
    this.#generations.push(generation);
    this.#idBytes += slots * SLOT_BYTES;
    budget.add(slots * SLOT_BYTES);
    // Two timers, since the sum may be too long for one.
    setTimeout(() => setTimeout(() => this.#forget(generation), limits.idMemoryMs).unref(), openMs).unref();
    return generation;
  }

  #forget(generation: Generation): void {
    this.#generations.splice(this.#generations.indexOf(generation), 1);
    for (const [id, detail] of generation.details) this.#chargeDetail(id, detail, -1);
    this.#idBytes -= generation.ids.slots * SLOT_BYTES;
    this.engine.budget.add(-generation.ids.slots * SLOT_BYTES);
  }

  #dropDetailsUntil(enough: () => boolean): void {
    for (const { details } of this.#generations) {
      for (const [id, detail] of details) {
        if (enough()) return;
        details.delete(id);
        this.#chargeDetail(id, detail, -1);
      }
    }
  }

  #chargeDetail(id: string, detail: string, sign: 1 | -1): void {
    // A character may take two bytes.
    const bytes = sign * (DETAIL_BYTES + id.length + 2 * detail.length);
    this.#detailBytes += bytes;
    this.engine.budget.add(bytes);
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

function hashOf(text: string): Buffer {
  return createHash("sha256").update(text, "latin1").digest();
}

function hashOfSubject(subject: string | undefined): number {
  return subject === undefined ? ANY_SUBJECT : Math.floor(hashOf(subject).readUInt32LE(0) / OUTCOMES) || 1;
}

function packFile(file: FileFacts): string {
  return Buffer.from(toBinary(FileInfoSchema, create(FileInfoSchema, file))).toString("latin1");
}
