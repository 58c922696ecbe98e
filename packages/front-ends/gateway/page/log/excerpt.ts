import { BLOCK_BYTES, PAGE_LINES } from "../../src/logs/limits.ts";
import { call, type LinePage } from "../api.ts";

/** The most pages of a log that the browser holds at a time. */
const MAX_PAGES = 5;
/** When following has fallen this far behind the output, it skips to the end. */
const MAX_LAG_BYTES = 256 * 1024;
const END = Number.MAX_SAFE_INTEGER;

/**
 * The part of a log that the browser holds: a few consecutive pages, which can be extended at either end or replaced by
 * pages from elsewhere. Its methods must not be called concurrently.
 */
export class Excerpt {
  pages: LinePage[] = [];
  logEnd = 0;

  constructor(private readonly id: string) {}

  get start(): number {
    return this.pages[0]?.start ?? 0;
  }

  get end(): number {
    return this.pages.at(-1)?.end ?? 0;
  }

  /** Loads the lines around a sequence, which may be in the middle of a line. */
  async moveTo(sequence = END): Promise<void> {
    const before = await this.#load({ before: sequence });
    this.pages = before.end === before.logEnd ? [before] : await this.#withNextPage([before]);
    // The preceding line may be so long that the next page ends before it reaches `sequence`.
    if (this.end <= sequence && this.end < this.logEnd && sequence !== END) await this.addLater();
  }

  async addEarlier(): Promise<void> {
    this.pages = [await this.#load({ before: this.start }), ...this.pages].slice(0, MAX_PAGES);
  }

  async addLater(): Promise<void> {
    this.pages = (await this.#withNextPage(this.pages)).slice(-MAX_PAGES);
  }

  /** Loads newly printed output. If the excerpt has fallen too far behind, it jumps to the end of the log. */
  async follow(): Promise<void> {
    await this.addLater();
    if (this.logEnd - this.end > MAX_LAG_BYTES) await this.moveTo();
  }

  /** Updates `logEnd`, and changes no page. */
  async measure(): Promise<void> {
    await this.#load({ from: END });
  }

  /** Returns `pages` extended by what follows. The last line is read again, since it may have been incomplete. */
  async #withNextPage(pages: LinePage[]): Promise<LinePage[]> {
    const last = pages.at(-1);
    const from = last?.lines.at(-1)?.sequence ?? last?.end ?? 0;
    const next = await this.#load({ from });
    if (!last) return [next];
    // If the last line is very long, the reloaded page may get no further than the old one. Loading then continues from
    // the old page's end.
    if (next.end <= last.end) return last.end < next.logEnd ? [...pages, await this.#load({ from: last.end })] : pages;
    const kept = { ...last, lines: last.lines.slice(0, -1), end: from };
    // New lines are merged into the last page while they fit, so that slow output does not evict the other pages.
    const fits = kept.lines.length + next.lines.length <= PAGE_LINES && next.end - kept.start <= BLOCK_BYTES;
    const joined = { ...next, start: kept.start, lines: [...kept.lines, ...next.lines] };
    return [...pages.slice(0, -1), ...(fits || kept.lines.length === 0 ? [joined] : [kept, next])];
  }

  async #load(query: { from: number } | { before: number }): Promise<LinePage> {
    const page = await call<LinePage>("GET", `execs/${this.id}/log/lines`, { query });
    this.logEnd = Math.max(this.logEnd, page.logEnd);
    return page;
  }
}
