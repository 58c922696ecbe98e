import type { Child, VM } from "@guestwire/client";
import * as z from "zod";
import {
  COMMAND_INPUT,
  ENDING_OUTPUT,
  endingOf,
  endingText,
  LATER_OUTPUT,
  laterOutputText,
  startOptions,
  TIMEOUT_SEC,
  withNote,
} from "./command.ts";
import { toText, wholeCharacters } from "./text.ts";
import { badInput, type Tools } from "./tools.ts";

/** How long a command gets to take input. */
const SEND_MS = 30_000;

export function addBackgroundTools(tools: Tools): void {
  const which = {
    name: tools.name,
    id: z.string().describe("From env_start, or from an env_exec that left children running."),
  };
  /** The commands that this server must own, because their agent cannot detach. */
  const owned = new Map<string, Child>();

  tools.add(
    "env_start",
    {
      description:
        "Starts a command in the background and returns its id at once. Follow it with env_read, env_send and env_stop.",
      input: { name: tools.name, ...COMMAND_INPUT, timeout_sec: TIMEOUT_SEC.optional().describe("Default: no limit.") },
      output: { id: z.string(), pid: z.number().nullable() },
    },
    async (input, signal) => {
      const vm = await tools.guests.get(input.name);
      const detached = vm.info.capabilities.includes("detach");
      const timeoutMs = input.timeout_sec && Math.ceil(input.timeout_sec * 1000);
      const child = await vm.spawn({
        ...(await startOptions(vm, input, signal)),
        detached,
        // One that this server must own is read from its history too, so it keeps as much as a detached one.
        retainBytes: detached ? undefined : vm.info.limits.detachedRetainBytes || undefined,
        stdin: true,
        afterExit: "leave",
        timeoutMs,
        labels: { origin: "mcp" },
        signal,
      });
      const { id, pid } = child;
      if (!detached) {
        owned.set(id, child);
        // Dropped here, the output stays readable as history.
        await Promise.all([child.stdout.cancel(), child.stderr.cancel()]);
        const forget = (): boolean => owned.delete(id);
        child.result.then(forget, forget);
      }
      return { text: `started ${id} (pid ${pid})`, fields: { id, pid } };
    },
  );

  tools.add(
    "env_read",
    {
      description:
        "Reads a background command's output from a cursor, and says whether it has ended. Pass the returned cursor to read on.",
      input: {
        ...which,
        cursor: z.number().int().min(0).default(0),
        wait_sec: z.number().min(0).max(300).default(5).describe("How long to wait if there is nothing new."),
      },
      output: {
        output: z.string(),
        cursor: z.number().int(),
        done: z.boolean().describe("It has ended and all of its output has been read."),
        skipped_bytes: z.number().int().optional().describe("Output before this that is no longer kept."),
        ...ENDING_OUTPUT,
        ...LATER_OUTPUT,
      },
      annotations: { readOnlyHint: true },
    },
    async ({ name, id, cursor: from, wait_sec }, signal) => {
      const vm = await tools.guests.get(name);
      const maxBytes = tools.maxOutputBytes;
      const { events, done, record, ...page } = await vm.executions.readOutput(id, {
        cursor: from,
        waitMs: Math.ceil(wait_sec * 1000),
        maxBytes,
        signal,
      });
      const bytes = Buffer.concat(events.map((event) => event.bytes));
      const shown = done ? bytes : wholeCharacters(bytes);
      const cursor = page.cursor - (bytes.length - shown.length);
      const skipped = page.cursor - from - bytes.length;
      const output = toText(shown);
      const more = record.outputBytes > page.cursor ? `; ${record.outputBytes - cursor} more bytes are waiting` : "";
      const leftOpen = record.outputLeftOpen && record.hasSurvivors;
      const later = leftOpen && done ? laterOutputText(record, cursor) : "";
      return {
        text:
          (skipped > 0 ? `[${skipped} earlier bytes are no longer kept]\n` : "") +
          withNote(output, `${endingText(record)}; cursor ${cursor}${more}${later}`),
        fields: {
          output,
          cursor,
          done,
          ...(skipped > 0 && { skipped_bytes: skipped }),
          ...endingOf(record),
          ...(leftOpen && { output_left_open: true }),
          ...(leftOpen && record.filterLeftRunning && { filter_left_running: true }),
        },
      };
    },
  );

  tools.add(
    "env_send",
    {
      description: "Writes to a background command's standard input. No newline is added.",
      input: {
        ...which,
        input: z.string().default(""),
        eof: z.boolean().default(false).describe("Ends the input after this."),
      },
      output: { bytes: z.number().int() },
    },
    async ({ name, id, input, eof }, signal) => {
      if (input === "" && !eof) throw badInput("give input, or eof");
      const held = owned.get(id);
      const child = held ?? (await borrow(await tools.guests.get(name), id, signal));
      try {
        await send(child, input, eof, AbortSignal.any([signal, AbortSignal.timeout(SEND_MS)]));
      } finally {
        if (!held) await child.detach();
      }
      const bytes = Buffer.byteLength(input);
      return { text: `sent ${bytes} bytes${eof ? " and the end of input" : ""}`, fields: { bytes } };
    },
  );

  tools.add(
    "env_stop",
    {
      description:
        "Stops a background command and all that it started: SIGTERM, then SIGKILL. Its output stays readable.",
      input: which,
      output: ENDING_OUTPUT,
      annotations: { idempotentHint: true },
    },
    async ({ name, id }, signal) => {
      const { executions } = await tools.guests.get(name);
      // Cancel alone would take a mistyped id for one that has yet to start.
      await executions.get(id, { signal });
      const record = await executions.cancel(id, { signal });
      return { text: endingText(record), fields: endingOf(record) };
    },
  );
}

/** Owns a detached command for a moment, from the end of its log. */
async function borrow(vm: VM, id: string, signal: AbortSignal): Promise<Child> {
  const { outputBytes } = await vm.executions.get(id, { signal });
  const child = await vm.attach(id, { cursor: outputBytes, signal, onGap: () => {} });
  await Promise.all([child.stdout.cancel(), child.stderr.cancel()]);
  return child;
}

async function send(child: Child, input: string, eof: boolean, signal: AbortSignal): Promise<void> {
  const writer = child.stdin.getWriter();
  let giveUp = (): void => {};
  try {
    await new Promise((resolve, reject) => {
      giveUp = () => reject(new Error("the command is not reading its input; a part may have been sent"));
      signal.addEventListener("abort", giveUp);
      writer
        .write(input)
        .then(() => (eof ? writer.close() : undefined))
        .then(resolve, reject);
    });
  } finally {
    signal.removeEventListener("abort", giveUp);
    writer.releaseLock();
  }
}
