import type { Excerpt } from "./excerpt.ts";

const POLL_MS = 400;
/** More lines are loaded when the view comes this close to either end of the loaded lines. */
const EDGE_PIXELS = 1500;
const AT_END_PIXELS = 24;

type Destination = "end" | number;

/**
 * Loads pages into an `Excerpt` as its element is scrolled, and keeps the visible text in place as pages are added and
 * dropped.
 */
export class LogScroller {
  /** The view stays at the end as the log grows. */
  following = true;
  problem = "";
  /** Whether the log may still grow, or has grown since it was last read. */
  #growing = true;
  #finished = false;
  #destination: Destination | undefined = "end";
  #working = false;
  readonly #timer = setInterval(() => this.#work(true), POLL_MS);

  constructor(
    private readonly excerpt: Excerpt,
    private readonly element: HTMLElement,
    /** Renders the excerpt, and resolves once it is in the DOM. */
    private readonly draw: () => Promise<void>,
  ) {
    element.onscroll = () => {
      this.following = this.#pixelsBelow < AT_END_PIXELS && (this.following || excerpt.end === excerpt.logEnd);
      void this.#work(false);
    };
    void this.#work(false);
  }

  /** The sequence of the first line in view. */
  get position(): number {
    return Number(this.#topLine()?.dataset.sequence ?? 0);
  }

  goTo(destination: Destination): void {
    this.#destination = destination;
    void this.#work(false);
  }

  /** The execution has finished, so the log is read once more and then no longer polled. */
  finish(): void {
    this.#finished = true;
  }

  close(): void {
    clearInterval(this.#timer);
    this.element.onscroll = null;
  }

  get #pixelsBelow(): number {
    return this.element.scrollHeight - this.element.scrollTop - this.element.clientHeight;
  }

  /** Runs the steps that are due, never two at once. A step that fails is tried again at the next poll. */
  async #work(polling: boolean): Promise<void> {
    if (this.#working) return;
    this.#working = true;
    const hadProblem = this.problem !== "";
    try {
      await this.#step(polling);
      while (this.#destination !== undefined) await this.#step(false);
      this.problem = "";
    } catch (error) {
      this.problem = (error as Error).message;
    }
    if (hadProblem || this.problem) await this.draw();
    this.#working = false;
  }

  async #step(polling: boolean): Promise<void> {
    const { excerpt, element } = this;
    if (this.#destination !== undefined) return this.#jump(this.#destination);
    const behind = excerpt.end < excerpt.logEnd;
    if (polling && this.#growing) {
      const finished = this.#finished;
      await (this.following ? excerpt.follow() : excerpt.measure());
      this.#growing = !finished;
    } else if (this.following && behind) await excerpt.follow();
    else if (element.scrollTop < EDGE_PIXELS && excerpt.start > 0) await excerpt.addEarlier();
    else if (this.#pixelsBelow < EDGE_PIXELS && behind) await excerpt.addLater();
    else return;
    await this.#redraw();
    // The poll of a growing log used up this step, so take another to load more lines if the view is near an edge.
    if (polling) await this.#step(false);
  }

  async #jump(destination: Destination): Promise<void> {
    await this.excerpt.moveTo(destination === "end" ? undefined : destination);
    if (this.#destination !== destination) return;
    this.#destination = undefined;
    this.following = false;
    await this.draw();
    this.following = destination === "end";
    const line = this.#lines().findLast(({ dataset }) => Number(dataset.sequence) <= Number(destination));
    const match = line?.querySelector("mark");
    if (destination === "end") this.element.scrollTop = this.element.scrollHeight;
    else
      this.element.scrollTop = match
        ? match.offsetTop - this.element.clientHeight / 2
        : destination && (line?.offsetTop ?? 0);
  }

  async #redraw(): Promise<void> {
    const { element, following } = this;
    const anchor = this.#topLine();
    const offset = anchor ? element.scrollTop - anchor.offsetTop : 0;
    await this.draw();
    const same = element.querySelector<HTMLElement>(`[data-sequence="${anchor?.dataset.sequence}"]`);
    // Setting `scrollTop` interrupts a scroll that is under way, so it is set only if the lines have moved.
    const top = following ? element.scrollHeight : same ? same.offsetTop + offset : element.scrollTop;
    if (top !== element.scrollTop) element.scrollTop = top;
  }

  #topLine(): HTMLElement | undefined {
    const { scrollTop } = this.element;
    return this.#lines().find((line) => line.offsetTop + line.offsetHeight > scrollTop);
  }

  #lines(): HTMLElement[] {
    return [...this.element.querySelectorAll<HTMLElement>("[data-sequence]")];
  }
}
