// The one-shot routes: a command lasts only as long as its HTTP request, and nothing about it is stored.
import { type Child, type PartialResult, VMError } from "@guestwire/client";
import { z } from "@hono/zod-openapi";
import { mergeEnvironment, namesAreDistinct } from "../execs/environment.ts";
import {
  Argv,
  endingOf,
  NAME_GIVEN_TWICE,
  programOf,
  ReportedStatus,
  RUN_FIELDS,
  ShellCommand,
  settingsOf,
  Text,
} from "../execs/record.ts";
import { maskedMark, NOTHING_HELD, type Piece, Redactor } from "../execs/redaction.ts";
import type { Guest } from "../guests/guest.ts";
import type { Guests } from "../guests/guests.ts";
import { closeSignal, type Send, sendEvents } from "../http/event-stream.ts";
import { type App, answer, answers, ByName, Encoding, events, jsonBody } from "./schemas.ts";

const MiB = 1024 * 1024;

const StreamRequest = z
  .strictObject({
    argv: Argv.optional(),
    command: ShellCommand.optional(),
    ...RUN_FIELDS,
    stdin: Text.optional().describe("All of the input"),
    encoding: Encoding,
  })
  .refine(({ argv, command }) => !argv !== !command, "give either argv or command")
  .refine(namesAreDistinct, NAME_GIVEN_TWICE);
type StreamRequest = z.infer<typeof StreamRequest>;

const ExecRequest = StreamRequest.safeExtend({
  maxOutputBytes: z
    .int()
    .min(2)
    .max(16 * MiB)
    .default(MiB)
    .describe("Past it, each stream keeps its head and its tail"),
});

const Cut = z.object({ offset: z.int(), bytes: z.int() }).nullable().describe("Where bytes are missing, and how many");
const ExecResult = z
  .looseObject({
    id: z.string(),
    status: ReportedStatus,
    exit: z
      .union([
        z.object({ kind: z.literal("exited"), code: z.int() }),
        z.object({ kind: z.literal("signaled"), signal: z.string().nullable(), signalNumber: z.int() }),
      ])
      .nullable(),
    labels: z.record(z.string(), z.string()),
    stdout: z.string(),
    stderr: z.string(),
    truncated: z.boolean(),
    stdoutCut: Cut,
    stderrCut: Cut,
    masked: z.boolean().describe("A secret was replaced by asterisks, in the output or in the record"),
  })
  .openapi("ExecResult", { description: "What `guestwire exec --json` prints, and `masked`" });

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
      const result: PartialResult = await vm
        .exec({ ...options, maxOutputBytes, onOverflow: "truncate", signal })
        .catch((error: VMError) => error.detail?.result ?? rethrow(error));
      return c.json(maskedResult(result, redactor, request.encoding), 200);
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

function maskedResult(result: PartialResult, redactor: Redactor, encoding: BufferEncoding) {
  const { record, truncated, stdoutCut, stderrCut } = result;
  const [stdout, stderr] = [redactor.whole(result.stdout, stdoutCut), redactor.whole(result.stderr, stderrCut)];
  // If the guest shortened the record, its last argument may end with the first part of a secret.
  const maskEnd = (arg: string): string => redactor.whole(Buffer.from(arg), { offset: Infinity, bytes: 1 }).toString();
  const args = record.args.map((arg, at) => (record.shortened && at === record.args.length - 1 ? maskEnd(arg) : arg));
  const { masked = false, ...shown } = redactor.fields({ ...record, args });
  return {
    ...shown,
    ...{ stdout: stdout.toString(encoding), stderr: stderr.toString(encoding), truncated, stdoutCut, stderrCut },
    masked:
      masked || args.at(-1) !== record.args.at(-1) || !stdout.equals(result.stdout) || !stderr.equals(result.stderr),
  };
}

function prepare({ entry }: Guest, request: StreamRequest) {
  const { env, maskedEverywhere } = mergeEnvironment(entry, request);
  const redactor = new Redactor(maskedEverywhere);
  const rethrow = (error: unknown): never => {
    if (!(error instanceof VMError)) throw error;
    const message = redactor.text(error.message);
    throw new VMError(
      error.code,
      message === error.message ? message : `${message} (a secret is masked)`,
      redactor.fields(error.detail),
    );
  };
  return { options: { ...programOf(request), ...settingsOf(request), stdin: request.stdin, env }, redactor, rethrow };
}

async function streamChild(child: Child, redactor: Redactor, encoding: BufferEncoding, send: Send): Promise<void> {
  let held = NOTHING_HELD;
  let sequence = 0;
  let anyMasked = false;
  const show = async (pieces: Piece[]): Promise<void> => {
    for (const stream of ["stdout", "stderr"] as const) {
      // The pieces are joined because a UTF-8 character may be split between two of them.
      const mine = pieces.filter((piece) => piece.stream === stream);
      const bytes = Buffer.concat(mine.map((piece) => piece.bytes));
      const masked = mine.some((piece) => piece.masked);
      anyMasked ||= masked;
      sequence += bytes.length;
      if (bytes.length > 0)
        await send(stream, { sequence, stream, data: bytes.toString(encoding), ...maskedMark(masked) });
    }
  };
  await send("start", { id: child.id, pid: child.pid });
  for await (const event of child.events()) {
    if (event.stream === "gap" && event.sizeUnknown)
      throw new VMError("INTERRUPTED", "the agent died while the command ran, so output may be missing");
    if (event.stream === "gap") throw new VMError("PROTOCOL_ERROR", "the guest dropped output that it had to keep");
    const step = redactor.push(held, event);
    held = step.held;
    await show(step.pieces);
  }
  await show(redactor.flush(held));
  await send("exit", { sequence, ...endingOf(await child.result), masked: anyMasked });
}
