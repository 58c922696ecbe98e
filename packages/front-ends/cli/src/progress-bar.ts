import type { CopyProgress } from "@guestwire/client";
import { sizeText } from "./size-text.ts";

const REDRAW_MS = 100;
const MAX_BAR_COLUMNS = 30;
/** Each entry counts as this many bytes of progress, so that the bar also moves for a tree of empty files. */
const ENTRY_BYTES = 32 * 1024;

/**
 * A progress line that is redrawn in place on stderr, which must be a terminal. The final state is left on the screen.
 */
export class ProgressBar {
  readonly #began = performance.now();
  #drawnAt = -Infinity;
  #latest: CopyProgress | undefined;

  update(progress: CopyProgress): void {
    this.#latest = progress;
    if (performance.now() - this.#drawnAt >= REDRAW_MS) this.#draw(progress, "");
  }

  end(): void {
    if (this.#latest) this.#draw(this.#latest, "\n");
  }

  #draw({ entries, totalEntries, bytes, totalBytes }: CopyProgress, ending: string): void {
    this.#drawnAt = performance.now();
    const share = (bytes + entries * ENTRY_BYTES) / Math.max(1, totalBytes + totalEntries * ENTRY_BYTES);
    const figures = [
      `${Math.floor(share * 100)}%`.padStart(4),
      `${sizeText(bytes)} of ${sizeText(totalBytes)}`,
      ...(totalEntries > 1 ? [`${entries} of ${totalEntries} entries`] : []),
      `${sizeText((bytes * 1000) / Math.max(1, this.#drawnAt - this.#began))}/s`,
    ].join("  ");
    // The last column stays free, because a carriage return cannot go back to the start of a line that has wrapped.
    const columns = (process.stderr.columns || 80) - 1;
    const width = Math.min(MAX_BAR_COLUMNS, columns - figures.length - 3);
    const bar = width > 0 ? `[${"#".repeat(Math.floor(share * width)).padEnd(width, ".")}] ` : "";
    process.stderr.write(`\r${(bar + figures).slice(0, columns)}\x1b[K${ending}`);
  }
}
