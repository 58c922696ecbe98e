// The adapter for `--qga`: it runs commands through qemu-guest-agent's line-based JSON protocol, and polls for their
// end.
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { connect } from "node:net";
import { setTimeout } from "node:timers/promises";
import { readLines } from "../lines.ts";
import { type Adapter, lacking, requireFields } from "./adapter.ts";
import { BackendError, type ExecCommand, type Need, type Result, Unsupported } from "./backend.ts";

const OFFERS: ReadonlySet<string> = new Set<Need>(["exit-signal", "start-error", "env"]);
// qemu-guest-agent returns at most 16 MiB of each output stream, and its JSON parser accepts a token of up to 64 MiB.
// The limits below allow for base64 in both directions.
const MAX_REPLY_BYTES = 64 << 20;
const MAX_INPUT_BYTES = 47 << 20;
const MAX_POLL_MS = 100;
/**
 * This byte is never valid in JSON. Sending it resets the agent's parser, and the agent sends it before the sync reply.
 */
const SENTINEL = 0xff;

type Ask = <T>(execute: string, args?: object) => Promise<T>;

interface ExecStatus {
  exited: boolean;
  exitcode?: number;
  signal?: number;
  "out-data"?: string;
  "err-data"?: string;
  "out-truncated"?: boolean;
  "err-truncated"?: boolean;
}

/** Calls only guest-sync-delimited, guest-info, guest-exec and guest-exec-status. */
export async function qemuGuestAgentAdapter(path: string, signal: AbortSignal): Promise<Adapter> {
  const socket = connect({ path, signal });
  await once(socket, "connect");
  const lines = readLines(
    socket.on("error", () => {}),
    MAX_REPLY_BYTES,
  );
  const nextLine = async (): Promise<Buffer> => {
    const next = await lines.next();
    if (next.done) throw new BackendError("qemu-guest-agent closed the connection", undefined);
    return next.value;
  };

  // The channel may still hold half a request, or the replies to an earlier client.
  const id = randomInt(2 ** 31);
  socket.write(Buffer.of(SENTINEL));
  socket.write(`${JSON.stringify({ execute: "guest-sync-delimited", arguments: { id } })}\n`);
  for (let line = await nextLine(); !(line.includes(SENTINEL) && line.includes(String(id))); ) line = await nextLine();

  // Concurrent requests need no ids: the agent answers in order, and the generator hands out lines in the order asked.
  const ask: Ask = async (execute, args) => {
    socket.write(`${JSON.stringify({ execute, arguments: args })}\n`);
    const reply = JSON.parse(String(await nextLine()));
    if (!reply.error) return reply.return;
    const failedToStart = execute === "guest-exec" && reply.error.class === "GenericError";
    throw new BackendError(String(reply.error.desc), failedToStart ? "START_FAILED" : undefined);
  };

  const { version } = await ask<{ version: string }>("guest-info");
  return {
    name: `qemu-guest-agent ${version}`,
    offers: OFFERS,
    open: async (ended) => ({
      backend: { exec: (command) => exec(ask, command, ended), spawn: () => Promise.reject(lacking("stream")) },
    }),
    close: async () => void socket.destroy(),
  };
}

async function exec(ask: Ask, command: ExecCommand, signal: AbortSignal): Promise<Result> {
  signal.throwIfAborted();
  requireFields(command, OFFERS);
  const input = Buffer.from(command.stdin ?? "");
  if (input.length > MAX_INPUT_BYTES) throw new Unsupported("cannot express this much input in one message");
  const { pid } = await ask<{ pid: number }>("guest-exec", {
    path: command.command,
    arg: command.args,
    env: command.env && Object.entries(command.env).map(([name, value]) => `${name}=${value}`),
    "input-data": input.length > 0 ? input.toString("base64") : undefined,
    "capture-output": true,
  });
  for (let pause = 1; ; pause = Math.min(pause * 2, MAX_POLL_MS)) {
    await setTimeout(pause, undefined, { signal });
    const status = await ask<ExecStatus>("guest-exec-status", { pid });
    if (!status.exited) continue;
    if (status["out-truncated"] || status["err-truncated"]) {
      throw new Unsupported("cannot carry this much output, and says so");
    }
    return {
      status: "exited",
      exit: status.signal === undefined ? { code: status.exitcode as number } : { signal: status.signal },
      stdout: Buffer.from(status["out-data"] ?? "", "base64"),
      stderr: Buffer.from(status["err-data"] ?? "", "base64"),
    };
  }
}
