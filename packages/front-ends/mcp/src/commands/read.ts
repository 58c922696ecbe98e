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

const REPORT_OPTIONS = { knowsId: true, extra: {} };
/**
 * Output comes in bursts, such as an echo, a result and a prompt. Once output has begun, a read goes on until a pause
 * of PAUSE_MS, but waits no longer than MAX_BURST_MS in all.
 */
const PAUSE_MS = 200;
const MAX_BURST_MS = 1000;
/** The most bytes of JSON that one byte of output can become, unless it moves the cursor. */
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
      const answer = await reportTranscript(transcript, log, REPORT_OPTIONS, maxOutputBytes);
      commands.rememberScreen(log.record, transcript, answer.fields.cursor);
      return answer;
    },
  );
}

/**
 * Copies output to the transcript until that fills an answer. How much output that takes is not known in advance, since
 * redrawn lines take no extra room. So it copies in steps that are each too small to overfill the answer.
 */
async function fillPage(
  transcript: Transcript,
  log: LogReader,
  { waitMs, maxOutputBytes }: { waitMs: number; maxOutputBytes: number },
  call: Call,
): Promise<void> {
  const [from, endAtFirst] = [log.cursor, log.record.outputBytes];
  let waitUntil = performance.now() + waitMs;
  let hasOutput = false;
  do {
    const msLeft = Math.min(waitUntil - performance.now(), call.msLeft);
    if (!(await log.fetch(hasOutput ? Math.min(PAUSE_MS, msLeft) : msLeft, call.signal))) return;
    const empty = report(
      { text: "", binary: true, screen: transcript.isFullScreen },
      log,
      REPORT_OPTIONS,
      maxOutputBytes,
    );
    // The space is halved because an answer holds the output twice, in its text and in its fields.
    const room = spareBytes(empty, maxOutputBytes) / 2;
    const roomLeft = room - transcript.size;
    const step = nextStep(log.unread, Math.max(MIN_STEP_BYTES, Math.floor(roomLeft / MAX_GROWTH)));
    // Stop when an eighth of the room is left, or already at a third if the next step would split a line.
    if (hasOutput && roomLeft < room / (step.splitsLine ? 3 : 8)) return;
    await log.copyTo(transcript, step.length);
    if (!hasOutput && log.cursor - transcript.heldBytes > from) {
      hasOutput = true;
      waitUntil = Math.min(waitUntil, performance.now() + MAX_BURST_MS);
    }
    // Stop when the burst's time is up, since a command that redraws one line for ever would never fill the page.
    const isCaughtUp = log.unread.length === 0 && log.cursor >= endAtFirst;
    if (hasOutput && isCaughtUp && performance.now() > waitUntil && !isFinal(log.record)) return;
  } while (!isDone(log) && !call.due.aborted);
}

/**
 * Chooses how many bytes to copy next, so that they add at most `most` bytes of visible text. It takes whole lines if
 * it can, or else any number of short redraws of one line.
 */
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
    return report({ text }, { record, skippedBytes, cursor: log.cursor + bytes.length }, REPORT_OPTIONS, maxBytes);
  };
  return answerWith(mostThatFits(unread.length, maxBytes, answerWith));
}
