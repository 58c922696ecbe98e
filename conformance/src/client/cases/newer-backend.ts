// Checks that a client copes safely with a newer backend. A proxy puts values that no revision of the schema defines
// into the answers.
import {
  type ErrorCode,
  type Event,
  type Exit,
  type FileType,
  type OutputStream,
  type Started,
  StatResponseSchema,
  type Status,
  type StopCause,
} from "@guestwire/protocol";
import type { ClientCase } from "../context.ts";
import type { ClientError } from "../driver.ts";
import { clientOfForgedBackend, forwardEdited } from "../forging.ts";
import { watchedClient } from "../watching.ts";

const NEWER: number = 99;
const handle = "child";

export const newerBackendCases: ClientCase[] = [
  {
    name: "client/newer/status-and-cause",
    rules: ["1.10"],
    needs: ["records"],
    async run(t) {
      const client = await clientOfForgedBackend(t, {
        record: (record) => Object.assign(record, { status: NEWER as Status, cause: NEWER as StopCause }),
      });
      const unknown = { status: "unknown", cause: "unknown" } as const;
      const job = { ...t.job("echo x >> runs; echo out"), labels: { case: t.id() } };
      const { result } = (await t.rejects("an exec", client.call("exec", job), "INTERRUPTED")) as ClientError;
      t.digest("its output", result?.stdout, "out\n");
      t.like("its record", result?.record, { ...unknown, exit: { code: 0 } });
      t.equal("the runs", await t.written("runs"), "x");
      t.like("list", await client.call("list", { labels: job.labels }), { ids: [job.id] });

      // A record with an unknown status and no `finished_at` counts as active, so both waits must last until the exit.
      const slow = t.job("until [ -e go ]; do sleep 0.1; done; exit 4");
      await client.call("spawn", { handle, ...slow });
      const waits = { result: client.call("result", { handle }), wait: client.call("wait", { id: slow.id }) };
      t.like("get", await client.call("get", { id: slow.id }), { ...unknown, exit: null });
      await t.run(": > go");
      for (const [name, wait] of Object.entries(waits)) t.like(name, await wait, { ...unknown, exit: { code: 4 } });
    },
  },
  {
    name: "client/newer/exit",
    rules: ["1.10", "5.3"],
    async run(t) {
      const forge = (exit: Exit | undefined): undefined => {
        if (!exit) return;
        exit.kind = { case: undefined };
        exit.$unknown = [{ no: NEWER, wireType: 0, data: Uint8Array.of(0) }];
      };
      const client = await clientOfForgedBackend(t, {
        record: (record) => forge(record.exit),
        event: (kind) => (kind.case === "exit" ? forge(kind.value.exit) : undefined),
      });
      const call = client.call("exec", t.job("echo out"));
      const { result } = (await t.rejects("an exec", call, "INTERRUPTED")) as ClientError;
      t.like("its record", result?.record, { status: "unknown", exit: null });
      await client.call("spawn", { handle, ...t.job("echo out") });
      t.digest("a child's output", await client.call("drain", { handle, stream: "stdout" }), "out\n");
      t.like("its record", await client.call("result", { handle }), { status: "unknown", exit: null });
      await t.rejects("its exit", client.call("exit", { handle }), "INTERRUPTED");
    },
  },
  {
    name: "client/newer/stream",
    rules: ["1.10", "8.1"],
    async run(t) {
      const client = await clientOfForgedBackend(t, { event: renameStream });
      // Small and large, since a client may read those in different ways.
      await client.call("spawn", { handle, ...t.job("printf a; sleep 0.1; head -c 200000 /dev/zero") });
      const [stdout, stderr] = await Promise.all([
        client.call("drain", { handle, stream: "stdout" }),
        client.call("drain", { handle, stream: "stderr" }),
      ]);
      t.digest("stdout", stdout, "");
      t.digest("stderr", stderr, `a${"\0".repeat(200_000)}`);
    },
  },
  {
    name: "client/newer/stream-of-a-terminal",
    rules: ["1.10", "8.1"],
    needs: ["terminal"],
    async run(t) {
      const client = await clientOfForgedBackend(t, { event: renameStream });
      await client.call("terminal", { handle, ...t.job("printf a") });
      t.like("the first event", await client.call("event", { handle }), { stream: "gap", missingBytes: 1 });
    },
  },
  {
    name: "client/newer/error-code",
    rules: ["1.10", "2.1"],
    async run(t) {
      const watched = await watchedClient(t);
      const byStatus = {
        not_found: "NOT_FOUND",
        failed_precondition: "INVALID_STATE",
        deadline_exceeded: "TIMED_OUT",
        aborted: "ABORTED",
        data_loss: "INTERRUPTED",
        out_of_range: "INTERNAL",
      } as const;
      for (const [status, code] of Object.entries(byStatus)) {
        const detail = { code: NEWER as ErrorCode, started: NEWER as Started };
        watched.onCall = (call) => (call.method === "Exec" ? call.refuse(status, detail) : call.forward());
        await t.rejects(`an error under ${status}`, watched.client.call("exec", t.sh(":")), {
          code,
          started: "unknown",
        });
      }
      t.equal("the starts that were sent", watched.starts.length, Object.keys(byStatus).length);
    },
  },
  {
    name: "client/newer/file-type",
    rules: ["1.10"],
    needs: ["files"],
    async run(t) {
      const watched = await watchedClient(t);
      watched.onCall = (call) =>
        call.method !== "Stat"
          ? call.forward()
          : forwardEdited(call, StatResponseSchema, ({ file }) =>
              Object.assign(file ?? {}, { type: NEWER as FileType }),
            );
      await t.run(": > file");
      const { type } = await watched.client.call("statFile", { path: `${t.dir}/file` });
      t.ok("it is not taken for a file, a folder or a link", !["file", "directory", "symlink"].includes(type), type);
    },
  },
];

function renameStream(kind: Event["kind"]): undefined {
  if (kind.case === "output") kind.value.stream = NEWER as OutputStream;
}
