// Reading a guest's file, of any size.
import { VMError } from "@guestwire/client";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { z } from "@hono/zod-openapi";
import { mergeEnvironment } from "../execs/environment.ts";
import { RUN_FIELDS } from "../execs/record.ts";
import { MASK, NOTHING_HELD, type Piece, Redactor } from "../execs/redaction.ts";
import type { Guests } from "../guests/guests.ts";
import { ATTACHMENT_HEADERS, sendAttachment } from "../http/attachment.ts";
import { closeSignal } from "../http/event-stream.ts";
import { type App, answers, ByName, GuestPath } from "./schemas.ts";

/**
 * The response begins only after this much is read, so that a failure in a smaller file gets an ordinary error status.
 */
const READ_AHEAD_BYTES = 1024 * 1024;

const ByteCount = z.string().regex(/^\d{1,15}$/, "must be a whole number of bytes");
const ReadQuery = z.strictObject({
  path: GuestPath,
  user: RUN_FIELDS.user,
  offset: ByteCount.optional(),
  length: ByteCount.optional().describe("Default: to the end of the file"),
  secrets: z
    .enum(["refuse", "mask", "show"])
    .default("refuse")
    .describe("What to do if the file holds a secret of the guest's entry. Masking changes the content"),
});

type Range = { offset: number; length: number | undefined };
type ReadRange = (range: Range) => AsyncIterable<Uint8Array>;

const content = { "application/octet-stream": { schema: z.string().openapi({ format: "binary" }) } };

export function addReadFileRoute(app: App, guests: Guests): void {
  app.openapi(
    {
      method: "get",
      path: "/v1/guests/{name}/fs/read",
      summary: "Read a file of any size",
      request: { params: ByName, query: ReadQuery },
      responses: answers({ 200: { description: "Its bytes. A failure after 1 MiB cuts the answer off", content } }),
    },
    async (c) => {
      const { path, user, offset, length, secrets } = c.req.valid("query");
      const guest = guests.get(c.req.valid("param").name);
      const signal = closeSignal(c.env.outgoing);
      const { files } = await guest.reach();
      const range = { offset: Number(offset ?? 0), length: length === undefined ? undefined : Number(length) };
      const file = await files.expandHome(path, { user, signal });
      const read: ReadRange = (part) => files.readStream(file, { ...part, user, signal });
      const hidden = secrets === "show" ? [] : mergeEnvironment(guest.entry, {}).maskedEverywhere;
      const pieces = hidden.length === 0 ? read(range) : withoutSecrets(read, range, hidden, secrets === "refuse");
      const source = pieces[Symbol.asyncIterator]();
      const { start, whole } = await readAhead(source);
      const headers = { ...ATTACHMENT_HEADERS, ...(whole && { "content-length": String(start.length) }) };
      // Hono answers HEAD by dropping the body of this route's answer.
      if (whole || c.env.incoming.method === "HEAD") return new Response(start, { headers });
      await sendAttachment(c.env.outgoing, source, { start });
      return RESPONSE_ALREADY_SENT;
    },
  );
}

/**
 * Reads the range with its secrets masked. With `refuse`, it throws instead of yielding a masked piece, so that the
 * caller gets either the exact content or an error. Either way no byte of a secret is yielded.
 */
async function* withoutSecrets(
  read: ReadRange,
  { offset, length }: Range,
  secrets: string[],
  refuse: boolean,
): AsyncGenerator<Uint8Array> {
  const redactor = new Redactor(secrets);
  // A secret may lie across an end of the range, so this much more is read and searched on each side.
  const margin = Math.max(...secrets.map((secret) => Buffer.byteLength(secret))) - 1;
  const first = Math.max(offset - margin, 0);
  const end = offset + (length ?? Number.POSITIVE_INFINITY);
  const raw = read({ offset: first, length: length === undefined ? undefined : end + margin - first });
  const bytesOf = ({ bytes, cursor, masked }: Piece): Uint8Array => {
    const start = cursor - bytes.length;
    const inRange = bytes.subarray(Math.max(offset - start, 0), Math.max(end - start, 0));
    if (!refuse || !masked || !inRange.includes(MASK)) return inRange;
    const message =
      "the file holds a secret of the guest's entry: add secrets=mask, or secrets=show for its exact bytes";
    throw new VMError("PERMISSION_DENIED", message, { field: "secrets" });
  };
  let [held, cursor] = [NOTHING_HELD, first];
  for await (const bytes of raw) {
    cursor += bytes.length;
    const step = redactor.push(held, { stream: "stdout", bytes, cursor });
    held = step.held;
    yield* step.pieces.map(bytesOf);
  }
  yield* redactor.flush(held).map(bytesOf);
}

async function readAhead(source: AsyncIterator<Uint8Array>): Promise<{ start: Buffer<ArrayBuffer>; whole: boolean }> {
  const parts: Uint8Array[] = [];
  for (let size = 0; size <= READ_AHEAD_BYTES; ) {
    const { done, value } = await source.next();
    if (done) return { start: Buffer.concat(parts), whole: true };
    parts.push(value);
    size += value.length;
  }
  return { start: Buffer.concat(parts), whole: false };
}
