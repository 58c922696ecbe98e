import { escapeControls, escapeControlsInLines } from "./escape-controls.ts";

export type StreamName = "stdout" | "stderr";

/**
 * Resolves once the kernel has accepted the data, so a slow reader slows the caller. Rejects with EPIPE if the reader
 * has gone.
 */
export function write(name: StreamName, data: string | Uint8Array): Promise<void> {
  const stream = process[name];
  // After a failure, later writes report only that the stream is destroyed. `stream.errored` keeps the original error.
  return new Promise((resolve, reject) =>
    stream.write(data, (error) => (error ? reject(stream.errored ?? error) : resolve())),
  );
}

export function printLine(text: string): Promise<void> {
  return write("stdout", `${escapeControls(text)}\n`);
}

/** Prints one value as one line. `JSON.stringify` leaves some control characters raw; escaping them keeps the value. */
export function printJson(value: unknown): Promise<void> {
  return write("stdout", `${escapeControlsInLines(JSON.stringify(value))}\n`);
}

/**
 * Prints rows with aligned columns. Control characters are escaped, so no cell can break its line or control the
 * terminal.
 */
export function printTable(rows: string[][]): Promise<void> {
  const cells = rows.map((row) => row.map(escapeControls));
  const widths = (cells[0] ?? []).map((_, at) => cells.reduce((most, row) => Math.max(most, row[at]?.length ?? 0), 0));
  const pad = (cell: string, at: number): string => (at + 1 < widths.length ? cell.padEnd(widths[at] ?? 0) : cell);
  return write("stdout", cells.map((row) => `${row.map(pad).join("  ").trimEnd()}\n`).join(""));
}

/** Prints a table of names and values, leaving out the fields that have no value. */
export function printFields(
  fields: [name: string, value: string | number | false | null | undefined][],
): Promise<void> {
  return printTable(fields.flatMap(([name, value]) => (value || value === 0 ? [[name, String(value)]] : [])));
}
