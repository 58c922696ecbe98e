// Checks a client's signals, timeouts, aborts and cancels, and the difference between `dispose`, which stops what the
// client owns, and `close`, which only disconnects.
import { Status } from "@guestwire/protocol";
import type { ClientCase } from "../context.ts";
import type { ClientError } from "../driver.ts";
import { watchedClient } from "../watching.ts";

const handle = "child";
/** Leaves a child whose pid is in the file `pid`. */
const TREE = "sleep 600 & echo $! > pid; wait";

export const stopCases: ClientCase[] = [
  {
    name: "client/signals/by-name-and-number",
    rules: ["5.2", "7.1"],
    async run(t) {
      const client = await t.client();
      const sent = [
        [undefined, { signal: 15, name: "SIGTERM" }],
        ["SIGUSR1", { signal: 10, name: "SIGUSR1" }],
        [36, { signal: 36, name: null }],
      ] as const;
      for (const [signal, exit] of sent) {
        const child = { handle: String(signal) };
        await client.call("spawn", { ...child, command: "sleep", args: ["600"], cwd: t.dir, id: t.id() });
        t.like(`kill with ${signal ?? "no signal"}`, await client.call("kill", { ...child, signal }), {
          delivered: true,
        });
        t.equal("the exit", await client.call("exit", child), exit);
      }
    },
  },
  {
    name: "client/signals/scopes",
    rules: ["7.2", "7.3"],
    async run(t) {
      const client = await t.client();
      await client.call("spawn", { handle, ...t.job(TREE) });
      const pid = await t.written("pid");
      await client.call("kill", { handle });
      await client.call("exit", { handle });
      t.ok("the child survives a signal to the program", await t.alive(pid));
      await client.call("kill", { handle, scope: "process-group" });
      await t.until("the child's end after a signal to the group", async () => !(await t.alive(pid)));
    },
  },
  {
    name: "client/stop/timeout-is-no-success",
    rules: ["6.3"],
    async run(t) {
      const client = await t.client();
      const job = t.job('trap "exit 0" TERM; echo partial; sleep 600 & wait');
      const call = client.call("exec", { ...job, timeoutMs: t.patience(500) });
      const { result } = (await t.rejects("an exec past its deadline", call, "TIMED_OUT")) as ClientError;
      t.digest("the output so far", result?.stdout, "partial\n");
      t.like("its record", result?.record, { status: "timed_out", cause: "timeout", exit: { code: 0 } });
    },
  },
  {
    name: "client/stop/spawn-timeout",
    rules: ["6.1", "6.3"],
    async run(t) {
      const client = await t.client();
      await client.call("spawn", { handle, ...t.job("sleep 600"), timeoutMs: t.patience(500), killGraceMs: 100 });
      t.like("the record", await client.call("result", { handle }), { status: "timed_out", cause: "timeout" });
    },
  },
  {
    name: "client/stop/abort-stops-the-tree",
    rules: ["6.4"],
    async run(t) {
      const client = await t.client();
      // The tree outlives SIGTERM, so an answer that does not wait for the stop finds it alive.
      const job = t.job(`trap "" TERM; ${TREE}`);
      const call = client.call("exec", { ...job, killGraceMs: 700 });
      const pid = await t.written("pid");
      await call.abort();
      await t.rejects("the aborted exec", call, "ABORTED");
      t.like("its record by then", (await t.process.get({ id: job.id })).record, { status: Status.CANCELLED });
      t.ok("its child is gone", !(await t.alive(pid)));
    },
  },
  {
    name: "client/stop/cancel",
    rules: ["6.4"],
    async run(t) {
      const client = await t.client();
      await client.call("spawn", { handle, ...t.job(TREE) });
      const pid = await t.written("pid");
      t.like("the record", await client.call("stop", { handle }), { status: "cancelled", cause: "cancel" });
      t.ok("its child is gone", !(await t.alive(pid)));
    },
  },
  {
    name: "client/stop/dispose",
    rules: ["6.4", "8.10"],
    needs: ["detach"],
    async run(t) {
      const client = await t.client();
      const [owned, detached] = [t.job("sleep 600"), t.job("sleep 600")];
      await client.call("spawn", { handle: "owned", ...owned });
      await client.call("spawn", { handle: "detached", ...detached, detached: true });
      await client.call("exec", t.job("sleep 600 > /dev/null 2>&1 & echo $! > pid"));
      await client.call("dispose", {});
      t.like("what it owned", (await t.process.get({ id: owned.id })).record, { status: Status.CANCELLED });
      t.like("what it detached", (await t.process.get({ id: detached.id })).record, { status: Status.RUNNING });
      t.ok("an exec's survivor is gone", !(await t.alive(await t.written("pid"))));
    },
  },
  {
    name: "client/stop/dispose-frees-unread-output",
    rules: ["8.5", "8.6"],
    async run(t) {
      const { client, confirmed } = await watchedClient(t);
      const unread = { finished: t.job("seq 50000"), blocked: t.job("echo > started; yes"), automatic: t.job("yes") };
      for (const [name, job] of Object.entries(unread)) {
        await client.call("spawn", { handle: name, ...job, manualAck: name !== "automatic" });
      }
      await client.call("result", { handle: "finished" });
      await t.written("started");
      await client.call("dispose", {});
      for (const [name, { id }] of Object.entries(unread)) {
        const { record } = await t.process.get({ id });
        t.equal(`what is acknowledged of the ${name} one`, record?.acknowledged, record?.outputBytes);
        if (t.has("confirm")) t.ok(`the ${name} one is confirmed`, confirmed.has(id));
      }
    },
  },
  {
    name: "client/stop/close-only-disconnects",
    rules: ["8.9"],
    async run(t) {
      const client = await t.client();
      const job = t.job("sleep 600");
      await client.call("spawn", { handle, ...job });
      await client.call("close", {});
      t.like("the record", (await t.process.get({ id: job.id })).record, { status: Status.RUNNING });
    },
  },
];
