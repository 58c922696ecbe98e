// Builds the answer of every tool that returns a command's output: the output, the command's state, and how to read on.
import { type ExecutionRecord, isFinal } from "@guestwire/client";
import * as z from "zod";
import { type Answer, mostThatFits, withNote } from "../answer.ts";
import type { Transcript } from "../output/transcript.ts";
import type { Shaped } from "../tools.ts";
import { ENDING_OUTPUT, endingOf } from "./ending.ts";

const COUNT = z.number().int().optional();
const FLAG = z.boolean().optional();

export const REPORT_OUTPUT = {
  output: z.string().describe("stdout and stderr, in the order written."),
  cursor: z.number().int().describe("Where env_read and env_wait go on."),
  done: z.boolean().describe("It has ended, and no output comes after the cursor."),
  ...ENDING_OUTPUT,
  more_bytes: COUNT.describe("Output that is waiting after the cursor."),
  skipped_bytes: COUNT.describe("Output before the cursor that the guest no longer had."),
  truncated_bytes: COUNT.describe("How much was cut from the middle. env_read gives all of it, in pages."),
  binary: FLAG.describe("Binary data was left out. env_read gives it with encoding base64."),
  screen: FLAG.describe("The output is the whole screen of a full-screen program."),
  output_left_open: FLAG.describe("Children are still running, and env_read gives what they print."),
  filter_left_running: FLAG.describe("One of them reads a pipe, and may be holding output back."),
};

/** How far a command's log has been read. */
export interface Position {
  record: ExecutionRecord;
  cursor: number;
  skippedBytes: number;
}

export interface Shown {
  text: string;
  cutBytes?: number;
  binary?: boolean;
  screen?: boolean;
}

export interface ReportOptions<Extra> {
  /** The model passed in the id and a cursor, so the notes need not repeat the id. */
  knowsId: boolean;
  /** Text that is put at the start of the note. */
  remark?: string;
  timeoutMs?: number;
  extra: Extra;
}

export type Report<Extra> = Answer<Shaped<typeof REPORT_OUTPUT> & Extra>;

/** Builds the answer from a transcript. If not all of it fits, its head and its tail are kept. */
export async function reportTranscript<Extra extends object>(
  transcript: Transcript,
  read: Position,
  reportOptions: ReportOptions<Extra>,
  maxBytes: number,
): Promise<Report<Extra>> {
  const atEnd = isDone(read);
  const position = { ...read, cursor: read.cursor - (atEnd ? 0 : transcript.heldBytes) };
  await transcript.flush(atEnd);
  const excerpt = transcript.excerpt();
  const kind = { binary: transcript.sawBinary, screen: transcript.isFullScreen };
  const answerWith = (length: number): Report<Extra> =>
    report({ ...excerpt.cutTo(length), ...kind }, position, reportOptions, maxBytes);
  return answerWith(mostThatFits(excerpt.length, maxBytes, answerWith));
}

export function report<Extra extends object>(
  { text: output, cutBytes, binary, screen }: Shown,
  position: Position,
  { knowsId, remark, timeoutMs, extra }: ReportOptions<Extra>,
  maxBytes: number,
): Report<Extra> {
  const { record, cursor, skippedBytes } = position;
  const ending = endingOf(record, maxBytes);
  const done = isDone(position);
  const moreBytes = Math.max(0, record.outputBytes - cursor);
  const leftOpen = record.outputLeftOpen && (record.hasSurvivors || !knowsId);
  const filterLeft = leftOpen && record.filterLeftRunning;
  const [withId, fromHere] = knowsId
    ? ["", ""]
    : [` with id ${record.id}`, ` with id ${record.id} and cursor ${cursor}`];
  const notes = [
    remark,
    screen && "this is the whole screen",
    timeoutMs ? ending.text.replace("timed out", `timed out after ${timeoutMs / 1000} s`) : ending.text,
    knowsId && `cursor ${cursor}`,
    moreBytes > 0 && `${moreBytes} more bytes are waiting`,
    !knowsId && !done && `go on with env_wait or env_read${fromHere}`,
    leftOpen && done && `children were left running: env_read${fromHere} gives what they print`,
    filterLeft && done && "one that reads a pipe may be holding output back",
    binary ? `env_read${withId} gives the bytes as base64` : cutBytes && `env_read${withId} gives what was cut`,
  ];
  const gap = skippedBytes > 0 ? `[${skippedBytes} earlier bytes are no longer kept]\n` : "";
  return {
    text: gap + withNote(output, notes.filter(Boolean).join("; ")),
    fields: {
      output,
      cursor,
      done,
      ...ending.fields,
      ...(moreBytes > 0 && { more_bytes: moreBytes }),
      ...(skippedBytes > 0 && { skipped_bytes: skippedBytes }),
      ...(cutBytes ? { truncated_bytes: cutBytes } : {}),
      ...(binary && { binary }),
      ...(screen && { screen }),
      ...(leftOpen && { output_left_open: true }),
      ...(filterLeft && { filter_left_running: true }),
      ...extra,
    },
  };
}

export function isDone({ record, cursor }: Position): boolean {
  return isFinal(record) && cursor >= record.outputBytes;
}
