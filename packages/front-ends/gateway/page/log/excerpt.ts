import { call, type LinePage } from "../api.ts";

/** The tab holds no more of a log than this many pages, each no larger than the gateway makes them. */
const MAX_PAGES = 5;
const PAGE_LINES = 500;
const PAGE_BYTES = 64 * 1024;
/** Where output comes faster than it can be shown, following it skips to the end. */
const MAX_LAG_BYTES = 256 * 1024;
const END = Number.MAX_SAFE_INTEGER;

/** The part of a log that the tab holds: some pages in a row, which can grow at either end or move elsewhere. It takes one call at a time. */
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

  /** Shows the lines around a sequence, which need not be the start of one. */
  async moveTo(sequence = END): Promise<void> {
    const before = await this.#load({ before: sequence });
    this.pages = before.end === before.logEnd ? [before] : await this.#withNextPage([before]);
    // The line before may be so long that its page ends with it.
    if (this.end <= sequence && this.end < this.logEnd && sequence !== END) await this.addLater();
  }

  async addEarlier(): Promise<void> {
    this.pages = [await this.#load({ before: this.start }), ...this.pages].slice(0, MAX_PAGES);
  }

  async addLater(): Promise<void> {
    this.pages = (await this.#withNextPage(this.pages)).slice(-MAX_PAGES);
  }

  /** Adds what has been printed since, to stay at the end. */
  async follow(): Promise<void> {
    await this.addLater();
    if (this.logEnd - this.end > MAX_LAG_BYTES) await this.moveTo();
  }

  /** Learns where the log ends now, and changes no page. */
  async measure(): Promise<void> {
    await this.#load({ from: END });
  }

  /** The last line is read again, since it may have been unfinished. */
  async #withNextPage(pages: LinePage[]): Promise<LinePage[]> {
    const last = pages.at(-1);
    const from = last?.lines.at(-1)?.sequence ?? last?.end ?? 0;
    const next = await this.#load({ from });
    if (!last) return [next];
    // A page can end before it gets past a very long line.
    if (next.end <= last.end) return last.end < next.logEnd ? [...pages, await this.#load({ from: last.end })] : pages;
    const kept = { ...last, lines: last.lines.slice(0, -1), end: from };
    // Output that trickles in fills the last page, so that it does not push the others out.
    const fits = kept.lines.length + next.lines.length <= PAGE_LINES && next.end - kept.start <= PAGE_BYTES;
    const joined = { ...next, start: kept.start, lines: [...kept.lines, ...next.lines] };
    return [...pages.slice(0, -1), ...(fits || kept.lines.length === 0 ? [joined] : [kept, next])];
  }

  async #load(query: { from: number } | { before: number }): Promise<LinePage> {
    const page = await call<LinePage>("GET", `execs/${this.id}/log/lines`, { query });
    this.logEnd = Math.max(this.logEnd, page.logEnd);
    return page;
  }
}
