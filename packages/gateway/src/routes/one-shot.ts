// Commands that last as long as their request, and of which nothing is stored.
import { type Child, type PartialResult, VMError } from "@guestwire/client";
import { z } from "@hono/zod-openapi";
import { Argv, endingOf, RUN_FIELDS, Status } from "../execs/record.ts";
import { NOTHING_HELD, type Piece, Redactor, secretsOf } from "../execs/redaction.ts";
import type { Guest } from "../guests/guest.ts";
import type { Guests } from "../guests/guests.ts";
import { closeSignal, type Send, sendEvents } from "../http/event-stream.ts";
import { type App, answer, answers, ByName, Encoding, events, jsonBody } from "./schemas.ts";

const MiB = 1024 * 1024;

const StreamRequest = z
  .strictObject({
    argv: Argv.optional(),
    command: z.string().min(1).optional().describe("Run as `/bin/sh -lc command`"),
    ...RUN_FIELDS,
    stdin: z.string().optional().describe("All of the input"),
    encoding: Encoding,
  })
  .refine(({ argv, command }) => !argv !== !command, "give either argv or command");
type StreamRequest = z.infer<typeof StreamRequest>;

const ExecRequest = StreamRequest.safeExtend({
  maxOutputBytes: z
    .int()
    .min(2)
    .max(16 * MiB)
    .default(MiB)
    .describe("Past it, the head and the tail are kept"),
});

const Cut = z.object({ offset: z.int(), bytes: z.int() }).nullable().describe("Where bytes are missing, and how many");
const ExecResult = z
  .looseObject({
    id: z.string(),
    status: Status,
    exit: z
      .union([
        z.object({ kind: z.literal("exited"), code: z.int() }),
        z.object({ kind: z.literal("signaled"), signal: z.string().nullable(), signalNumber: z.int() }),
      ])
      .nullable(),
    stdout: z.string(),
    stderr: z.string(),
    truncated: z.boolean(),
    stdoutCut: Cut,
    stderrCut: Cut,
  })
  .openapi("ExecResult", { description: "What `guestwire exec --json` prints" });

export function addOneShotRoutes(app: App, guests: Guests): void {
  app.openapi(
    {
      method: "post",
      path: "/v1/guests/{name}/exec",
      summary: "Run a command to its end. Closing the connection stops it",
      request: { params: ByName, body: jsonBody(ExecRequest) },
      responses: answers({ 200: answer("It ran, however it ended", ExecResult) }),
    },
    async (c) => {
      const { maxOutputBytes, ...request } = c.req.valid("json");
      const guest = guests.get(c.req.valid("param").name);
      const { options, redactor, rethrow } = prepare(guest, request);
      const signal = closeSignal(c.env.outgoing);
      const vm = await guest.reach();
      const { record, stdout, stderr, truncated, stdoutCut, stderrCut }: PartialResult = await vm
        .exec({ ...options, maxOutputBytes, onOverflow: "truncate", signal })
        .catch((error: VMError) => error.detail?.result ?? rethrow(error));
      const output = {
        stdout: redactor.whole(stdout, stdoutCut).toString(request.encoding),
        stderr: redactor.whole(stderr, stderrCut).toString(request.encoding),
      };
      return c.json({ ...redactor.fields(record), ...output, truncated, stdoutCut, stderrCut }, 200);
    },
  );
  app.openapi(
    {
      method: "post",
      path: "/v1/guests/{name}/exec/stream",
      summary: "Run a command and stream all of its output. Closing the connection stops it",
      request: { params: ByName, body: jsonBody(StreamRequest) },
      responses: answers({ 200: events("`start`, then `stdout` and `stderr`, and last `exit` or `error`") }),
    },
    async (c) => {
      const request = c.req.valid("json");
      const guest = guests.get(c.req.valid("param").name);
      const { options, redactor, rethrow } = prepare(guest, request);
      const signal = closeSignal(c.env.outgoing);
      const vm = await guest.reach();
      const start = { ...options, stdin: request.stdin ?? false, afterExit: "leave", signal } as const;
      const child = await vm.spawn(start).catch(rethrow);
      return sendEvents(c.env.outgoing, async (send) => {
        // Disposing also drops the output, without which a program that is blocked on it could not end.
        const stop = (): void => void child[Symbol.asyncDispose]().then(undefined, () => {});
        signal.addEventListener("abort", stop);
        try {
          await streamChild(child, redactor, request.encoding, send);
        } catch (error) {
          stop();
          rethrow(error);
        } finally {
          signal.removeEventListener("abort", stop);
        }
      });
    },
  );
}

function prepare({ entry }: Guest, { argv, command: line = "", encoding: _, env, ...settings }: StreamRequest) {
  const [command = "", ...args] = argv ?? ["/bin/sh", "-lc", line];
  const redactor = new Redactor(secretsOf(entry.env, env));
  const rethrow = (error: unknown): never => {
    if (!(error instanceof VMError)) throw error;
    throw new VMError(error.code, redactor.text(error.message), redactor.fields(error.detail));
  };
  return { options: { ...settings, command, args, env: { ...entry.env, ...env } }, redactor, rethrow };
}

async function streamChild(child: Child, redactor: Redactor, encoding: BufferEncoding, send: Send): Promise<void> {
  let held = NOTHING_HELD;
  let sequence = 0;
  const show = async (pieces: Piece[]): Promise<void> => {
    for (const stream of ["stdout", "stderr"] as const) {
      // Joined, since a character may lie across two pieces.
      const bytes = Buffer.concat(pieces.filter((piece) => piece.stream === stream).map((piece) => piece.bytes));
      sequence += bytes.length;
      if (bytes.length > 0) await send(stream, { sequence, stream, data: bytes.toString(encoding) });
    }
  };
  await send("start", { id: child.id, pid: child.pid });
  for await (const event of child.events()) {
    if (event.stream === "gap") throw new VMError("PROTOCOL_ERROR", "the guest dropped output that it had to keep");
    const step = redactor.push(held, event);
    held = step.held;
    await show(step.pieces);
  }
  await show(redactor.flush(held));
  await send("exit", { sequence, ...endingOf(await child.result), truncated: false });
}
