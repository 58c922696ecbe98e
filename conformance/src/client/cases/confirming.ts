// Checks that a client sends Confirm for every ending that it has received, and never for one that it has not. Confirm
// lets the backend drop a result that it was keeping for a retry.
import type { ClientCase, ClientContext } from "../context.ts";
import { type WatchedClient, watchedClient } from "../watching.ts";

const handle = "child";
const stdout = { handle, stream: "stdout" } as const;

export const confirmCases: ClientCase[] = [
  {
    name: "client/confirm/every-ending",
    rules: ["11.5"],
    needs: ["confirm"],
    async run(t) {
      const watched = await watchedClient(t);
      const { client, starts } = watched;
      await client.call("exec", t.job("exit 3"));
      await t.rejects("exec", client.call("exec", { command: `${t.dir}/missing`, id: t.id() }), "START_FAILED");
      const missing = { handle: "missing", command: `${t.dir}/missing`, id: t.id() };
      await t.rejects("spawn", client.call("spawn", missing), "START_FAILED");
      await client.call("spawn", { handle, ...t.job("echo out") });
      await client.call("drain", stdout);
      for (const start of starts) {
        t.like("a start", start, { willConfirm: true });
        await confirmation(t, watched, start.id);
      }
    },
  },
  {
    name: "client/confirm/by-a-later-owner",
    rules: ["11.5", "10.6"],
    needs: ["confirm", "detach"],
    async run(t) {
      const watched = await watchedClient(t);
      const { client, starts } = watched;
      const job = t.job("until [ -e go ]; do sleep 0.1; done; echo out");
      await client.call("spawn", { handle: "starter", ...job, detached: true });
      t.like("a detached start", starts[0], { willConfirm: false });
      await client.call("attach", { handle, id: job.id });
      await t.run(": > go");
      await client.call("drain", stdout);
      await confirmation(t, watched, job.id);
    },
  },
  {
    name: "client/confirm/not-an-answer-that-was-lost",
    rules: ["11.5"],
    needs: ["confirm"],
    async run(t) {
      const watched = await watchedClient(t);
      let dropped: Promise<void> | undefined;
      watched.onCall = (call) => {
        if (call.method !== "Exec" || dropped) return call.forward();
        dropped = call.forwardAndDropReply();
        return dropped;
      };
      const job = t.job("echo out");
      const call = watched.client.call("exec", job);
      await t.until("the start", () => dropped !== undefined);
      await dropped;
      await expectUnconfirmed(t, watched, job.id, "while its answer is missing");
      watched.proxy.cut();
      t.digest("stdout", (await call).stdout, "out\n");
      await confirmation(t, watched, job.id);
    },
  },
  ...(["ack", "result"] as const).map(
    (last): ClientCase => ({
      name: `client/confirm/manual-waits-for-the-${last}`,
      rules: ["11.5", "8.6"],
      needs: ["confirm"],
      async run(t) {
        const watched = await watchedClient(t);
        const { client } = watched;
        const job = t.job("echo out");
        await client.call("spawn", { handle, ...job, manualAck: true });
        await t.until("the end of the output", async () => (await client.call("event", { handle })).stream === "end");
        const steps = {
          ack: () => client.call("ack", { handle, cursor: 4 }),
          result: () => client.call("result", { handle }),
        };
        await steps[last === "ack" ? "result" : "ack"]();
        await expectUnconfirmed(t, watched, job.id, `before the ${last}`);
        await steps[last]();
        await confirmation(t, watched, job.id);
      },
    }),
  ),
  {
    name: "client/confirm/again-after-a-cut",
    rules: ["11.5"],
    needs: ["confirm"],
    async run(t) {
      const watched = await watchedClient(t);
      watched.onCall = (call) => (call.method === "Confirm" ? undefined : call.forward());
      const job = t.job(":");
      await watched.client.call("exec", job);
      await confirmation(t, watched, job.id);
      watched.confirmed.clear();
      watched.onCall = (call) => call.forward();
      watched.proxy.cut();
      await t.until("the same Confirm again", async () => {
        await watched.client.call("get", { id: job.id });
        return watched.confirmed.has(job.id);
      });
    },
  },
  {
    name: "client/confirm/at-close",
    rules: ["11.5"],
    needs: ["confirm"],
    async run(t) {
      const watched = await watchedClient(t);
      const job = t.job(":");
      await watched.client.call("exec", job);
      await watched.client.call("close", {});
      await confirmation(t, watched, job.id);
    },
  },
  {
    name: "client/confirm/a-refusal-fails-no-call",
    rules: ["11.5"],
    needs: ["confirm"],
    async run(t) {
      const watched = await watchedClient(t);
      watched.onCall = (call) => (call.method === "Confirm" ? call.refuse("internal", {}) : call.forward());
      const job = t.job(":");
      await watched.client.call("exec", job);
      await confirmation(t, watched, job.id);
      t.digest("the next exec", (await watched.client.call("exec", t.job("echo on"))).stdout, "on\n");
      await watched.client.call("dispose", {});
    },
  },
];

async function confirmation(t: ClientContext, { confirmed }: WatchedClient, id: string): Promise<void> {
  await t.until(`a Confirm of ${id}`, () => confirmed.has(id));
}

/**
 * Checks that `id` has not been confirmed. A client confirms endings in order, so once a later one is confirmed, `id`
 * is not merely late.
 */
async function expectUnconfirmed(t: ClientContext, watched: WatchedClient, id: string, when: string): Promise<void> {
  const later = t.job(":");
  await watched.client.call("exec", later);
  await confirmation(t, watched, later.id);
  t.ok(`${id} is not confirmed ${when}`, !watched.confirmed.has(id));
}
