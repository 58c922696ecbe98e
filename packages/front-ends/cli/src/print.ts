import { harmless, harmlessLines } from "./harmless.ts";

export type StreamName = "stdout" | "stderr";

/** Resolves once the system has the data, so a slow reader slows the caller. Rejects with EPIPE if it has left. */
export function write(name: StreamName, data: string | Uint8Array): Promise<void> {
  const stream = process[name];
  // A stream that has failed tells later writers only that it is closed.
  return new Promise((resolve, reject) =>
    stream.write(data, (error) => (error ? reject(stream.errored ?? error) : resolve())),
  );
}

export function printLine(text: string): Promise<void> {
  return write("stdout", `${harmless(text)}\n`);
}

/** One value a line. JSON leaves some control characters as they are, and escaping them changes no value. */
export function printJson(value: unknown): Promise<void> {
  return write("stdout", `${harmlessLines(JSON.stringify(value))}\n`);
}

/** Aligns the columns. No cell can break its line or drive the terminal. */
export function printTable(rows: string[][]): Promise<void> {
  const cells = rows.map((row) => row.map(harmless));
  const widths = (cells[0] ?? []).map((_, at) => cells.reduce((most, row) => Math.max(most, row[at]?.length ?? 0), 0));
  const pad = (cell: string, at: number): string => (at + 1 < widths.length ? cell.padEnd(widths[at] ?? 0) : cell);
  return write("stdout", cells.map((row) => `${row.map(pad).join("  ").trimEnd()}\n`).join(""));
}

/** A table of names and values, without those that have none. */
export function printFields(
  fields: [name: string, value: string | number | false | null | undefined][],
): Promise<void> {
  return printTable(fields.flatMap(([name, value]) => (value || value === 0 ? [[name, String(value)]] : [])));
}
