// Checks that a client never presents incomplete output as complete. A proxy rewrites the backend's answers to report
// losses.
import { ErrorCode, ExecResponseSchema, Started } from "@guestwire/protocol";
import type { ClientCase } from "../context.ts";
import type { ClientError } from "../driver.ts";
import { clientOfForgedBackend, forwardEdited } from "../forging.ts";
import type { ProxiedCall } from "../proxy/index.ts";
import { watchedClient } from "../watching.ts";

const handle = "child";

export const lossCases: ClientCase[] = [
  {
    name: "client/loss/a-cut-that-was-not-asked-for",
    rules: ["8.1"],
    async run(t) {
      const watched = await watchedClient(t);
      const cut = (call: ProxiedCall): Promise<void> =>
        forwardEdited(call, ExecResponseSchema, (answer) => {
          answer.stdout = answer.stdout.subarray(0, 2);
          if (answer.record) answer.record.truncated = true;
        });
      watched.onCall = (call) => (call.method === "Exec" ? cut(call) : call.forward());
      const call = watched.client.call("exec", t.job("echo whole"));
      const { result } = (await t.rejects("the exec", call, "EXPIRED")) as ClientError;
      t.digest("the output that there is", result?.stdout, "wh");
    },
  },
  {
    name: "client/loss/an-observers-gap-is-not-the-callers",
    rules: ["8.12"],
    async run(t) {
      const client = await clientOfForgedBackend(t, {
        record: (record) => Object.assign(record, { truncated: true, shortened: true }),
      });
      const result = await client.call("exec", t.job("echo whole"));
      t.like("the result", result, { truncated: false, record: { shortened: true } });
    },
  },
  {
    name: "client/loss/a-gap-of-unknown-size",
    rules: ["8.11"],
    async run(t) {
      const gap = { kind: { case: "gap", value: { cursor: 3n, sizeUnknown: true } } } as const;
      const client = await clientOfForgedBackend(t, { event: (kind) => (kind.case === "end" ? [gap] : undefined) });
      await client.call("spawn", { handle, ...t.job("printf err >&2") });
      await client.call("result", { handle });
      t.like("the first event", await client.call("event", { handle }), { stream: "stderr", cursor: 3 });
      const wanted = { stream: "gap", missingBytes: 0, cursor: 3, sizeUnknown: true } as const;
      t.like("the second", await client.call("event", { handle }), wanted);
      t.like("the third", await client.call("event", { handle }), { stream: "end" });
      await client.call("spawn", { handle: "bytes", ...t.job("printf out") });
      await t.rejects("a byte stream", client.call("drain", { handle: "bytes", stream: "stdout" }), "INTERRUPTED");
    },
  },
  {
    name: "client/loss/no-memory-for-the-output",
    rules: ["4.2"],
    async run(t) {
      const watched = await watchedClient(t);
      const detail = { code: ErrorCode.QUOTA_EXCEEDED, limit: "memory_budget_bytes", started: Started.YES };
      watched.onCall = (call) => (call.method === "Exec" ? call.refuse("resource_exhausted", detail) : call.forward());
      const wanted = { code: "QUOTA_EXCEEDED", limit: "memory_budget_bytes", started: "yes" } as const;
      await t.rejects("the exec", watched.client.call("exec", t.sh(":")), wanted);
      t.equal("the starts that were sent", watched.starts.length, 1);
    },
  },
];
