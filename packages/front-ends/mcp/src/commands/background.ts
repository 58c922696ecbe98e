import * as z from "zod";
import { unlessAborted } from "../call.ts";
import type { Tools } from "../tools.ts";
import { type Commands, ID } from "./commands.ts";
import { ENDING_OUTPUT, endingOf } from "./ending.ts";
import { COMMAND_INPUT, NEW_SESSION_OUTPUT, start, TIMEOUT_SEC } from "./start.ts";

const TERMINAL_SIZE = { cols: 120, rows: 40 };

export function addStartTool(tools: Tools, commands: Commands): void {
  tools.add(
    "env_start",
    {
      title: "Start a background command",
      description:
        "Starts a server or an interactive program, and returns its id at once. Follow it with env_wait, env_read, env_send and env_stop.",
      effect: "anything",
      input: {
        name: tools.name,
        ...COMMAND_INPUT,
        timeout_sec: TIMEOUT_SEC.optional().describe("Default: no limit."),
        command_name: z
          .string()
          .min(1)
          .optional()
          .describe("A name such as web, which the other tools take in place of the id."),
        tty: z.boolean().default(false).describe("Gives it a terminal, as a REPL, a debugger or an editor needs."),
      },
      output: { id: z.string(), pid: z.number().nullable(), ...NEW_SESSION_OUTPUT },
    },
    async (input, call) => {
      const vm = await tools.guests.get(input.name, call);
      const settings = {
        name: input.command_name,
        detached: vm.info.capabilities.includes("detach"),
        background: input.session !== undefined,
        timeoutMs: input.timeout_sec && Math.ceil(input.timeout_sec * 1000),
      };
      const caller = { user: tools.settings.user, signal: call.signal };
      const { handle, newSession } = await start(vm, input, caller, async (options) =>
        input.tty
          ? vm.terminal({ ...options, ...settings, ...TERMINAL_SIZE })
          : vm.spawn({ ...options, ...settings, stdin: true, mergeStderr: true }),
      );
      if (!settings.detached) commands.keep(handle);
      const { id, pid } = handle;
      return {
        text: `started ${id} (pid ${pid})${newSession ? " in a new session" : ""}`,
        fields: { id, pid, ...(newSession && { new_session: true }) },
      };
    },
  );
}

export function addStopTool(tools: Tools, commands: Commands): void {
  tools.add(
    "env_stop",
    {
      title: "Stop a command",
      description: "Stops a command and all that it started: SIGTERM, then SIGKILL. Its output stays readable.",
      effect: "overwrites",
      input: { name: tools.name, id: ID },
      output: ENDING_OUTPUT,
    },
    async (input, call) => {
      const vm = await tools.guests.get(input.name, call);
      // Look the id up first. Cancel would accept a mistyped id, taking it for a start that has not arrived yet.
      const { id } = await commands.find(vm, input.id, call);
      const { signal } = call;
      const stopped = await unlessAborted(call.due, vm.executions.cancel(id, { signal }));
      return endingOf(stopped?.value ?? (await vm.executions.get(id, { signal })), tools.settings.maxOutputBytes);
    },
  );
}
