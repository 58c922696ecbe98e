import { newDecoder } from "../convert/text.ts";
import { VMError } from "../error.ts";

/** Gives the lines of `buffers`. Each step of `filling` adds to one of them. */
export function readLines(
  buffers: LineBuffer[],
  filling: Required<Pick<AsyncIterator<unknown>, "next" | "return">>,
  maxLength: number,
): AsyncIterableIterator<string> {
  let state: "reading" | "ended" | "left" = "reading";
  const nextLine = async (): Promise<string | undefined> => {
    while (state !== "left") {
      for (const buffer of buffers) {
        const line = buffer.take(maxLength);
        if (line !== undefined) return line;
      }
      if (state === "ended") break;
      if (!(await filling.next()).done || state !== "reading") continue;
      state = "ended";
      for (const buffer of buffers) buffer.breakOff();
    }
    return undefined;
  };
  const leave = async (): Promise<IteratorResult<string>> => {
    state = "left";
    await filling.return();
    return { value: undefined, done: true };
  };
  const iterator: AsyncIterableIterator<string> = {
    next: () =>
      nextLine().then(
        (value) => (value === undefined ? leave() : { value, done: false }),
        (error) => leave().then(() => Promise.reject(error)),
      ),
    return: leave,
    [Symbol.asyncIterator]: () => iterator,
  };
  return iterator;
}

/** Text that has arrived on one stream and has not been read as lines. It outlasts a loop, so leaving one drops nothing. */
export class LineBuffer {
  readonly #decoder = newDecoder();
  /** The beginning of the present line, from earlier pieces. It holds no line end, so it is never searched again. */
  #begun = "";
  #piece = "";
  #at = 0;

  add(bytes: Uint8Array): void {
    this.#append(this.#decoder.decode(bytes, { stream: true }));
  }

  /** Ends the unfinished line, because the stream has ended or has a gap here. */
  breakOff(): void {
    this.#append(this.#decoder.decode());
    const isInsideLine = this.#piece === "" ? this.#begun !== "" : !this.#piece.endsWith("\n");
    if (isInsideLine) this.#append("\n");
  }

  /** The next whole line, without its LF or CRLF. */
  take(maxLength: number): string | undefined {
    const end = this.#piece.indexOf("\n", this.#at);
    const text = this.#begun + this.#piece.slice(this.#at, end < 0 ? undefined : end);
    const line = end >= 0 && text.endsWith("\r") ? text.slice(0, -1) : text;
    // A line that has not ended may have the CR of its CRLF already.
    if (line.length > maxLength + (end < 0 ? 1 : 0)) {
      const message = `a line has more than ${maxLength} characters: raise maxLineLength, or read the stream as bytes`;
      throw new VMError("QUOTA_EXCEEDED", message);
    }
    this.#begun = end < 0 ? text : "";
    this.#at = end < 0 ? this.#piece.length : end + 1;
    return end < 0 ? undefined : line;
  }

  #append(text: string): void {
    this.#piece = this.#piece.slice(this.#at) + text;
    this.#at = 0;
  }
}
