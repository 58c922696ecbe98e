// The answer of a tool, and the means to keep it within --max-output.
//
// The limit applies to the whole result as JSON. That holds the output twice, as text and as structured content,
// because some hosts show a model the one and some the other.
import type { CallToolResult } from "@modelcontextprotocol/server";
import { wholeCharacters } from "./text.ts";

export interface Answer<Fields = Record<string, unknown>> {
  text: string;
  /** The same facts as the text. */
  fields: Fields;
  failed?: boolean;
}

/** Room for what the SDK adds to a result: its type, and the server's name and version. */
const ENVELOPE_BYTES = 128;

export function toResult({ text, fields, failed = false }: Answer): CallToolResult {
  return { content: [{ type: "text", text }], structuredContent: fields, isError: failed };
}

export function toErrorResult(message: string, maxBytes: number): CallToolResult {
  const result = (text: string): CallToolResult => ({ content: [{ type: "text", text }], isError: true });
  return result(startOf(message, maxBytes - jsonBytes(result("")) - ENVELOPE_BYTES));
}

export function jsonBytes(value: unknown): number {
  return Buffer.byteLength(JSON.stringify(value));
}

/** How many more bytes an answer may take. Negative if it is too large. */
export function spareBytes(answer: Answer, maxBytes: number): number {
  return maxBytes - ENVELOPE_BYTES - jsonBytes(toResult(answer));
}

/** Finds the largest amount, up to `most`, whose answer fits. It bisects, so the answer must grow with the amount. */
export function mostThatFits(most: number, maxBytes: number, answerWith: (amount: number) => Answer): number {
  return largest(most, (amount) => spareBytes(answerWith(amount), maxBytes) >= 0);
}

/** Puts a note on a line of its own after the output. */
export function withNote(output: string, note: string): string {
  return `${output}${output === "" || output.endsWith("\n") ? "" : "\n"}[${note}]`;
}

/** Returns the text, shortened with an ellipsis if it would take more than `maxBytes` as JSON. */
export function startOf(text: string, maxBytes: number): string {
  if (jsonBytes(text) <= maxBytes) return text;
  const bytes = Buffer.from(text.slice(0, maxBytes));
  const start = (length: number): string => `${Buffer.from(wholeCharacters(bytes.subarray(0, length)))}…`;
  return start(largest(bytes.length, (length) => jsonBytes(start(length)) <= maxBytes));
}

function largest(most: number, fits: (amount: number) => boolean): number {
  if (fits(most)) return most;
  let [fitting, tooMuch] = [0, most];
  while (tooMuch - fitting > 1) {
    const middle = Math.floor((fitting + tooMuch) / 2);
    if (fits(middle)) fitting = middle;
    else tooMuch = middle;
  }
  return fitting;
}
