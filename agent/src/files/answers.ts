import { checkId } from "../engine/start/validate.ts";
import { invalid, quote } from "../fault.ts";

const REMEMBERED_IDS = 4096;

/** The answers to the latest changes, by id, so that one that is sent again is not made again. */
export class Answers {
  readonly #byId = new Map<string, { subject: string | undefined; answer: Promise<unknown> }>();

  /** `subject` tells changes apart. Undefined matches any. */
  once<T>(id: string, subject: string | undefined, change: () => Promise<T>): Promise<T> {
    if (id === "") return change();
    checkId(id);
    const known = this.#byId.get(id);
    if (known && subject !== undefined && known.subject !== undefined && known.subject !== subject) throw reused(id);
    if (known) return known.answer as Promise<T>;
    return this.record(id, subject, change());
  }

  record<T>(id: string, subject: string | undefined, answer: Promise<T>): Promise<T> {
    answer.catch(() => {});
    this.#byId.set(id, { subject, answer });
    if (this.#byId.size > REMEMBERED_IDS) this.#byId.delete(this.#byId.keys().next().value as string);
    return answer;
  }

  has(id: string): boolean {
    return this.#byId.has(id);
  }
}

export function reused(id: string): Error {
  return invalid("id", `${quote(id)} was used for another change: make up a new one for each`);
}
