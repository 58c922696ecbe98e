import { isFinal } from "@guestwire/client";
import * as z from "zod";
import { mostThatFits, spareBytes } from "../answer.ts";
import type { Call } from "../call.ts";
import type { Transcript } from "../output/transcript.ts";
import { toText, wholeCharacters } from "../text.ts";
import type { Tools } from "../tools.ts";
import { type Commands, CURSOR, ID } from "./commands.ts";
import { type LogReader, PIECE_BYTES } from "./log.ts";
import { isDone, REPORT_OUTPUT, type Report, report, reportTranscript } from "./report.ts";

const WORDING = { follows: true, extra: {} };
/** Output comes in bursts, such as an echo, an answer and a prompt. A read goes on until a pause, but not for long. */
const PAUSE_MS = 200;
const MAX_BURST_MS = 1000;
/** A byte of output takes at most this many as JSON, but for cursor movement. */
const MAX_GROWTH = 3;
const MIN_STEP_BYTES = 4;
const [LF, CR] = [0x0a, 0x0d];

export function addReadTool(tools: Tools, commands: Commands): void {
  const { maxOutputBytes } = tools.settings;
  tools.add(
    "env_read",
    {
      title: "Read a command's output",
      description:
        "Reads the next page of a command's output, as a terminal would show it, and says whether the command has ended. " +
        "Pass the returned cursor to read on. For a full-screen program, it gives the screen.",
      effect: "reads",
      input: {
        name: tools.name,
        id: ID,
        cursor: CURSOR,
        wait_sec: z.number().min(0).max(300).default(5).describe("How long to wait if there is nothing new."),
        encoding: z
          .enum(["terminal", "utf8", "base64"])
          .default("terminal")
          .describe("utf8 keeps escape codes and carriage returns, and base64 gives the exact bytes."),
      },
      output: REPORT_OUTPUT,
    },
    async ({ name, id, cursor, wait_sec, encoding }, call) => {
      const vm = await tools.guests.get(name, call);
      const log = await commands.openLog(vm, id, cursor, call);
      const waitMs = Math.min(wait_sec * 1000, call.msLeft);
      if (encoding !== "terminal") {
        await log.fetch(waitMs, call.signal, maxOutputBytes);
        return reportBytes(log, encoding, maxOutputBytes);
      }
      const transcript = await commands.transcriptAt(vm, log, call);
      await fillPage(transcript, log, { waitMs, maxOutputBytes }, call);
      const answer = await reportTranscript(transcript, log, WORDING, maxOutputBytes);
      commands.rememberScreen(log.record, transcript, answer.fields.cursor);
      return answer;
    },
  );
}

/**
 * Copies output to the transcript until that fills an answer. How much that takes is not known beforehand, since redraws
 * take no room, so it goes in steps that cannot overfill it.
 */
async function fillPage(
  transcript: Transcript,
  log: LogReader,
  { waitMs, maxOutputBytes }: { waitMs: number; maxOutputBytes: number },
  call: Call,
): Promise<void> {
  const [from, endAtFirst] = [log.cursor, log.record.outputBytes];
  let waitUntil = performance.now() + waitMs;
  let hasNews = false;
  do {
    const msLeft = Math.min(waitUntil - performance.now(), call.msLeft);
    if (!(await log.fetch(hasNews ? Math.min(PAUSE_MS, msLeft) : msLeft, call.signal))) return;
    const empty = report({ text: "", binary: true, screen: transcript.isFullScreen }, log, WORDING, maxOutputBytes);
    // An answer holds the output twice.
    const room = spareBytes(empty, maxOutputBytes) / 2;
    const roomLeft = room - transcript.size;
    const step = nextStep(log.unread, Math.max(MIN_STEP_BYTES, Math.floor(roomLeft / MAX_GROWTH)));
    // A page is full sooner if going on would split a line.
    if (hasNews && roomLeft < room / (step.splitsLine ? 3 : 8)) return;
    await log.copyTo(transcript, step.length);
    if (!hasNews && log.cursor - transcript.heldBytes > from) {
      hasNews = true;
      waitUntil = Math.min(waitUntil, performance.now() + MAX_BURST_MS);
    }
    // A command that redraws for ever would never fill the page.
    const isCaughtUp = log.unread.length === 0 && log.cursor >= endAtFirst;
    if (hasNews && isCaughtUp && performance.now() > waitUntil && !isFinal(log.record)) return;
  } while (!isDone(log) && !call.due.aborted);
}

/** As much of the bytes as shows no more than `most` of them: whole lines, or any number of short redraws of one. */
function nextStep(bytes: Uint8Array, most: number): { length: number; splitsLine: boolean } {
  const wholeLines = bytes.length <= most ? bytes.length : bytes.subarray(0, most).lastIndexOf(LF) + 1;
  if (wholeLines > 0) return { length: wholeLines, splitsLine: false };
  let redrawn = 0;
  while (redrawn < PIECE_BYTES) {
    const next = bytes.subarray(redrawn, redrawn + most);
    if (next.includes(LF) || !next.includes(CR)) break;
    redrawn += next.lastIndexOf(CR) + 1;
  }
  return { length: redrawn || most, splitsLine: true };
}

function reportBytes(log: LogReader, encoding: "utf8" | "base64", maxBytes: number): Report<object> {
  const { record, skippedBytes, unread } = log;
  const answerWith = (length: number): Report<object> => {
    const part = unread.subarray(0, length);
    const isLast = isDone({ record, skippedBytes, cursor: log.cursor + length });
    const bytes = encoding === "utf8" && !isLast ? wholeCharacters(part) : part;
    const text = encoding === "utf8" ? toText(bytes) : Buffer.from(bytes).toString("base64");
    return report({ text }, { record, skippedBytes, cursor: log.cursor + bytes.length }, WORDING, maxBytes);
  };
  return answerWith(mostThatFits(unread.length, maxBytes, answerWith));
}
