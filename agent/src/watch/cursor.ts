// A cursor is "ID:LOG:POSITION". Each time a watch is created, its log gets a new random name. So a cursor from before
// a restart, an expiry or a lost event is never mistaken for a position in the new log.
import { EXECUTION_ID_PATTERN } from "@guestwire/protocol";
import { invalid, quote } from "../fault.ts";

export interface Cursor {
  id: string;
  logName: string;
  position: number;
}

export function formatCursor({ id, logName, position }: Cursor): string {
  return `${id}:${logName}:${position}`;
}

export function parseCursor(text: string): Cursor {
  const [, id = "", logName = "", position] = /^([^:]+):([0-9a-f]{1,32}):(\d{1,15})$/.exec(text) ?? [];
  if (!EXECUTION_ID_PATTERN.test(id)) throw invalid("cursor", `${quote(text)} is not from a watch's answer or event`);
  return { id, logName, position: Number(position) };
}
