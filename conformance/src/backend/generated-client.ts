// Implements the tool-neutral Backend interface with the generated ProcessService client. It uses only the core of the
// protocol: Exec for `exec`, and Stream with unary calls (WriteInput, Ack, Signal, Cancel, Resize) for `spawn`.
import type { Client } from "@connectrpc/connect";
import {
  AckMode,
  type Event,
  type Execution,
  OutputStream,
  type ProcessService,
  SignalScope,
  statuses,
} from "@guestwire/protocol";
import { copiedFrom } from "../journal/journal.ts";
import { equal, fail, show } from "../run/assertions.ts";
import { requireFields } from "./adapter.ts";
import type { Backend, Bytes, Chunk, Ending, Running, Scope, SpawnCommand } from "./backend.ts";
import { fromRpcError } from "./errors.ts";
import { running } from "./running.ts";

type ProcessClient = Client<typeof ProcessService>;

const OWNER_KEY = "conformance";
const WRITE_BYTES = 256 << 10;
const SCOPES: Record<Scope, SignalScope> = {
  process: SignalScope.PROCESS,
  "process-group": SignalScope.PROCESS_GROUP,
  tree: SignalScope.TREE,
};

export function generatedClientBackend(client: ProcessClient, offers: ReadonlySet<string>, id: () => string): Backend {
  return {
    async exec({ stdin = "", maxOutputBytes, ...command }) {
      requireFields(command, offers);
      const limit = maxOutputBytes === undefined ? undefined : BigInt(maxOutputBytes);
      const answer = await call(
        client.exec({ ...command, id: id(), stdin: Buffer.from(stdin), maxOutputBytes: limit }),
      );
      const [stdout, stderr] = [Buffer.from(answer.stdout), Buffer.from(answer.stderr)];
      copiedFrom(answer, stdout, stderr);
      return { ...endingOf(answer.record), stdout, stderr };
    },
    async spawn(command) {
      requireFields(command, offers);
      return spawn(client, command, id());
    },
  };
}

async function spawn(client: ProcessClient, command: SpawnCommand, id: string): Promise<Running> {
  const owner = { id, ownerKey: OWNER_KEY };
  const execution = { case: "start", value: { ...command, ...owner } } as const;
  const events = client.stream({ execution, ackMode: AckMode.MANUAL })[Symbol.asyncIterator]();
  equal("the stream's first event", (await call(events.next())).value?.kind.case, "record");

  let offset = 0n;
  let writes: Promise<unknown> = Promise.resolve();
  const inOrder = (write: () => Promise<unknown>): Promise<void> => {
    writes = writes.then(write);
    return call(writes).then(() => {});
  };
  const write = async (data: Bytes): Promise<void> => {
    for (let rest = Buffer.from(data); rest.length > 0; ) {
      const { input } = await client.writeInput({ ...owner, offset, data: rest.subarray(0, WRITE_BYTES) });
      if (!input) fail("the answer to WriteInput", "the input's state", "none");
      rest = rest.subarray(Number(input.offset - offset));
      offset = input.offset;
      if (input.closed) return;
    }
  };
  const output = readLog(events, (cursor) => client.ack({ ...owner, cursor }));
  return running(output, {
    id,
    write: (data) => inOrder(() => write(data)),
    endInput: () => inOrder(() => client.writeInput({ ...owner, offset, eof: true })),
    hangUp: () => inOrder(() => client.writeInput({ ...owner, offset, hangUp: true })),
    async signal(value, scope = "process") {
      const signal = typeof value === "string" ? { case: "name" as const, value } : { case: "number" as const, value };
      return (await call(client.signal({ id, signal, scope: SCOPES[scope] }))).delivered;
    },
    cancel: async () => void (await call(client.cancel({ id }))),
    resize: async (cols, rows) => void (await call(client.resize({ ...owner, cols, rows }))),
  });
}

/**
 * Yields a stream's output and checks its cursors. It acknowledges only output that the case has read, so a case that
 * stops reading causes backpressure. At most one Ack is in flight.
 */
async function* readLog(
  events: AsyncIterator<Event>,
  ack: (cursor: bigint) => Promise<unknown>,
): AsyncGenerator<Chunk, Ending> {
  let cursor = 0n;
  let acknowledged = 0n;
  let acks: Promise<void> = Promise.resolve();
  let refusal: { error: unknown } | undefined;
  const acknowledge = async (): Promise<void> => {
    if (acknowledged === cursor || refusal) return;
    acknowledged = cursor;
    await ack(cursor).catch((error: unknown) => {
      refusal = { error: fromRpcError(error) };
    });
  };
  for (;;) {
    const next = await call(events.next());
    if (refusal) throw refusal.error;
    if (next.done) fail("the stream's last event", "end", `a close at cursor ${cursor}`);
    const { kind } = next.value;
    if (kind.case === "gap") fail("the owner's stream", "every byte", `a gap of ${kind.value.bytes} bytes`);
    if (kind.case === "output") {
      cursor += BigInt(kind.value.data.length);
      equal("the cursor after an output event", kind.value.cursor, cursor);
      acks = acks.then(acknowledge);
      yield { stream: kind.value.stream === OutputStream.STDERR ? "stderr" : "stdout", data: kind.value.data };
    }
    if (kind.case === "end") {
      await acks;
      equal("the event after the end", (await call(events.next())).value?.kind.case, undefined);
      return endingOf(kind.value);
    }
  }
}

function endingOf(record: Execution | undefined): Ending {
  const status = record && statuses.name(record.status);
  if (!status) fail("the final record", "one with a status", show(record));
  const kind = record.exit?.kind;
  if (kind?.case === "code") return { status, exit: { code: kind.value }, record };
  return { status, exit: kind?.case === "signal" ? { signal: kind.value.number } : undefined, record };
}

function call<T>(answer: Promise<T>): Promise<T> {
  return answer.catch((error: unknown) => Promise.reject(fromRpcError(error)));
}
