import { type Child, type ExecutionRecord, isFinal, type Terminal, type VM, VMError } from "@guestwire/client";
import * as z from "zod";
import { type Call, unlessAborted } from "../call.ts";
import { badInput, hasCode, type Tools } from "../tools.ts";
import { type Commands, ID } from "./commands.ts";
import { KEY_NAMES, sequenceOf } from "./keys.ts";

const [CTRL_C, CTRL_D, ENTER] = ["\x03", "\x04", "\r"];

interface Input {
  text: string;
  /** Ends the input after the text. */
  eof: boolean;
  /** Sends SIGINT after that. */
  interrupt: boolean;
}

export function addSendTool(tools: Tools, commands: Commands): void {
  tools.add(
    "env_send",
    {
      title: "Send input to a command",
      description:
        "Types into a command that env_start started. No newline is added. " +
        'To interrupt it, send keys ["ctrl-c"]. Then use env_read to see what it did.',
      effect: "anything",
      input: {
        name: tools.name,
        id: ID,
        input: z.string().default(""),
        keys: z.array(z.string()).default([]).describe(`Pressed after the input: ${KEY_NAMES}.`),
        eof: z.boolean().default(false).describe("Ends the input after this."),
      },
      output: { bytes: z.number().int() },
    },
    async ({ name, id, input: typed, keys, eof }, call) => {
      if (typed === "" && keys.length === 0 && !eof) throw badInput("give input, keys or eof");
      const vm = await tools.guests.get(name, call);
      const record = await commands.find(vm, id, call);
      if (isFinal(record))
        throw new VMError("INVALID_STATE", `${id} has ended: env_read gives its output and its exit`);
      const applicationKeys = commands.screenOf(record)?.hasApplicationCursorKeys ?? false;
      const pressed = keys.map((key) => sequenceOf(key, applicationKeys));
      const input = record.terminal ? forTerminal(typed, pressed, eof) : forPipe(typed, pressed, eof);
      if (input.text !== "" || input.eof) await send(vm, record, commands.owned(record.id), input, call);
      if (input.interrupt)
        await vm.executions.kill(record.id, "SIGINT", { scope: "process-group", signal: call.signal });
      const bytes = Buffer.byteLength(input.text);
      const also = `${input.eof ? " and the end of input" : ""}${input.interrupt ? " and SIGINT" : ""}`;
      return { text: `sent ${bytes} bytes${also}`, fields: { bytes } };
    },
  );
}

/** On a terminal, Enter is CR, and the only way to end the input is Ctrl-D. */
function forTerminal(typed: string, keys: string[], eof: boolean): Input {
  return { text: typed.replace(/\r?\n/g, ENTER) + keys.join("") + (eof ? CTRL_D : ""), eof: false, interrupt: false };
}

/** A pipe does not interpret Ctrl-C and Ctrl-D, so they are turned into SIGINT and the end of input. */
function forPipe(typed: string, keys: string[], eof: boolean): Input {
  const others = keys.filter((key) => key !== CTRL_C && key !== CTRL_D);
  return {
    text: typed + others.map((key) => (key === ENTER ? "\n" : key)).join(""),
    eof: eof || keys.includes(CTRL_D),
    interrupt: keys.includes(CTRL_C),
  };
}

async function send(
  vm: VM,
  record: ExecutionRecord,
  owned: Child | Terminal | undefined,
  input: Input,
  call: Call,
): Promise<void> {
  if (!record.input)
    throw new VMError("INVALID_STATE", `${record.id} takes no input: start it with env_start to give it some`);
  const handle = owned ?? (await attachForInput(vm, record, call.signal));
  const written = write(handle, input).finally(() => owned || handle.detach());
  if (await unlessAborted(AbortSignal.any([call.due, call.signal]), written)) return;
  throw new VMError(
    "TIMED_OUT",
    "the command is not reading its input. The rest follows when it does, so do not send it again",
  );
}

/**
 * Becomes the owner of a detached command, since only an owner can write. It attaches at the log's end and reads
 * nothing.
 */
async function attachForInput(vm: VM, { id, outputBytes }: ExecutionRecord, signal: AbortSignal): Promise<Child> {
  const child = await vm.attach(id, { cursor: outputBytes, signal, onGap: () => {} }).catch((error) => {
    if (!hasCode(error, "ALREADY_ATTACHED")) throw error;
    throw new VMError(
      error.code,
      "the command has yet to read earlier input, or someone else is attached to it: try again later",
    );
  });
  await Promise.all([child.stdout.cancel(), child.stderr.cancel()]);
  return child;
}

async function write(handle: Child | Terminal, { text, eof }: Input): Promise<void> {
  if (!("stdin" in handle)) return handle.write(text);
  if (handle.stdin.locked)
    throw new VMError("INVALID_STATE", "the command has yet to read earlier input: try again later");
  const writer = handle.stdin.getWriter();
  try {
    await writer.write(text);
    if (eof) await writer.close();
  } finally {
    writer.releaseLock();
  }
}
