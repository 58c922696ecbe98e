import { type PartialResult, VMError } from "@guestwire/client";
import * as z from "zod";
import {
  COMMAND_INPUT,
  ENDING_OUTPUT,
  endingOf,
  endingText,
  hasStuckChild,
  LATER_OUTPUT,
  laterOutputText,
  startOptions,
  TIMEOUT_SEC,
  withNote,
} from "./command.ts";
import { toText } from "./text.ts";
import type { Tools } from "./tools.ts";

export function addExecTool(tools: Tools): void {
  tools.add(
    "env_exec",
    {
      description:
        "Runs a shell command or a script in a Linux guest, waits for it, and returns its output and exit code. It gets no input. " +
        "Each call is a new shell. Long output keeps its head and tail. For a server or an interactive program, use env_start.",
      input: {
        name: tools.name,
        ...COMMAND_INPUT,
        timeout_sec: TIMEOUT_SEC.default(300).describe("After this long, all that the command started is killed."),
      },
      output: {
        output: z.string().describe("stdout and stderr, in the order written."),
        ...ENDING_OUTPUT,
        truncated_bytes: z.number().int().optional().describe("How much was cut from the middle of the output."),
        ...LATER_OUTPUT,
        id: z.string().optional().describe("With output_left_open, the id for env_read and env_stop."),
        cursor: z.number().int().optional().describe("With output_left_open, where the later output begins."),
      },
    },
    async (input, signal) => {
      const vm = await tools.guests.get(input.name);
      const timeoutMs = Math.min(Math.ceil(input.timeout_sec * 1000), vm.info.limits.maxTimeoutMs);
      const {
        stdout,
        stdoutCut: cut,
        record,
      }: PartialResult = await vm
        .exec({
          ...(await startOptions(vm, input, signal)),
          timeoutMs,
          maxOutputBytes: tools.maxOutputBytes,
          onOverflow: "truncate",
          signal,
        })
        .catch((error) => {
          if (error instanceof VMError && error.detail.result) return error.detail.result;
          throw error;
        });
      const output = cut
        ? `${withNote(toText(stdout.subarray(0, cut.offset)), `${cut.bytes} bytes cut`)}\n${toText(stdout.subarray(cut.offset))}`
        : toText(stdout);
      // A cut sets `truncated` too, and has its own note.
      const uncut = { ...record, truncated: record.truncated && !cut };
      const ending = endingText(uncut).replace("timed out", `timed out after ${timeoutMs / 1000} s`);
      const { id, outputBytes: cursor, outputLeftOpen } = record;
      const fields = {
        output,
        ...endingOf(record),
        ...(cut && { truncated_bytes: cut.bytes }),
        ...(outputLeftOpen && { output_left_open: true, id, cursor }),
        ...(record.filterLeftRunning && { filter_left_running: true }),
      };
      return {
        text: withNote(output, ending + laterOutputText(record, cursor)),
        fields,
        failed: fields.exit_code === null || hasStuckChild(uncut),
      };
    },
  );
}
