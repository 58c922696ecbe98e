import { type PartialResult, VMError } from "@guestwire/client";
import * as z from "zod";
import { COMMAND_INPUT, ENDING_OUTPUT, endingOf, endingText, startOptions, TIMEOUT_SEC, withNote } from "./command.ts";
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
          ...startOptions(vm, input),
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
      const ending =
        record.cause === "timeout"
          ? endingText(record).replace("timed out", `timed out after ${timeoutMs / 1000} s`)
          : endingText(record);
      return {
        text: withNote(output, ending),
        fields: { output, ...endingOf(record), ...(cut && { truncated_bytes: cut.bytes }) },
        failed: record.status !== "exited",
      };
    },
  );
}
