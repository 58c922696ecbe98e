import { VMError } from "@guestwire/client";
import { DEFAULT_LIMITS } from "@guestwire/protocol";
import { z } from "@hono/zod-openapi";
import type { WebSocket } from "ws";
import type { Handle } from "../execs/handle.ts";
import { TerminalSize } from "../execs/record.ts";
import type { Run } from "../execs/run.ts";
import { errorAnswer, refuseInvalid } from "../http/errors.ts";
import { OBSERVER_WROTE } from "./frames.ts";

const Control = z.discriminatedUnion("kind", [
  z.strictObject({ kind: z.literal("stdin_eof") }),
  TerminalSize.extend({ kind: z.literal("resize") }),
  z.strictObject({ kind: z.literal("signal"), signal: z.int().min(1).max(64) }),
]);

/** When this many frames are waiting to be applied, the socket is paused. */
const MAX_WAITING_FRAMES = 64;
/**
 * Error frames are dropped while this much is unsent, so a peer that does not read cannot fill the gateway's memory.
 */
const MAX_UNSENT_BYTES = 4 * 1024 * 1024;
/** How long frames wait for the gateway to connect to the guest, for example after a restart of the gateway. */
const GUEST_WAIT_MS = 30_000;
const { heartbeatMs, silenceMs } = DEFAULT_LIMITS;

/** Applies a writer's frames. One that fails is answered with an `error` frame, and the socket stays open. */
export function takeInput(socket: WebSocket, run: Run | undefined, writes: () => boolean): void {
  let waiting = 0;
  let reaching: Promise<void> | undefined;
  keepAlive(socket);
  socket.on("message", async (data: Buffer, binary) => {
    if (!writes()) return socket.close(OBSERVER_WROTE, "an observer cannot write: connect with readOnly=false");
    if (++waiting >= MAX_WAITING_FRAMES) socket.pause();
    try {
      // Waiting frames stay in order because they all await the same promise, and nothing else before they are applied.
      if (run && !run.handle) reaching ??= run.changes.until(() => run.handle || run.finished, GUEST_WAIT_MS);
      await reaching;
      reaching = undefined;
      await (binary ? handleOf(run, true).write(data) : control(run, data.toString()));
    } catch (error) {
      const frame = { kind: "error", ...errorAnswer(error).body };
      if (socket.bufferedAmount < MAX_UNSENT_BYTES) socket.send(JSON.stringify(frame));
    }
    if (--waiting < MAX_WAITING_FRAMES && socket.isPaused) socket.resume();
  });
}

function control(run: Run | undefined, text: string): Promise<unknown> {
  const parsed = Control.safeParse(parseJson(text));
  if (!parsed.success) refuseInvalid(parsed.error);
  const frame = parsed.data;
  switch (frame.kind) {
    case "stdin_eof":
      return handleOf(run, true).endInput();
    case "resize":
      return handleOf(run)
        .resize(frame.cols, frame.rows)
        .then(() => run?.resized(frame.cols, frame.rows));
    case "signal":
      return handleOf(run).execution.kill(frame.signal, { scope: "process-group" });
  }
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw new VMError("INVALID_ARGUMENT", "a text frame must be a JSON control: send input in binary frames");
  }
}

function handleOf(run: Run | undefined, forInput = false): Handle {
  if (!run || run.finished) throw new VMError("INVALID_STATE", "the execution has finished");
  if (forInput && !run.row.record.stdin) {
    throw new VMError("INVALID_STATE", "its input is not open: start it with `stdin: true` or a terminal");
  }
  if (!run.handle) throw new VMError("UNAVAILABLE", "the guest is not reachable, so this frame was dropped");
  return run.handle;
}

/** Closes a socket whose peer stops answering pings. A vanished writer would otherwise remain the writer for ever. */
function keepAlive(socket: WebSocket): void {
  let unansweredMs = 0;
  const timer = setInterval(() => {
    // A paused socket does not read pongs, so its silence is not counted. The ping still fails if the peer has gone.
    unansweredMs = socket.isPaused ? 0 : unansweredMs + heartbeatMs;
    if (unansweredMs > silenceMs) socket.terminate();
    else socket.ping();
  }, heartbeatMs);
  socket.on("pong", () => {
    unansweredMs = 0;
  });
  socket.once("close", () => clearInterval(timer));
}
