// Checks a client's methods for records (get, list, wait, cancel, release) and for attaching to an existing execution.
import { base64, type ClientCase } from "../context.ts";

const handle = "child";
const stdout = { handle, stream: "stdout" } as const;

export const recordCases: ClientCase[] = [
  {
    name: "client/records/life-cycle",
    rules: ["11.2", "11.3", "11.4"],
    needs: ["records", "detach"],
    async run(t) {
      const client = await t.client();
      const labels = { case: t.id() };
      const [done, waiting] = [t.job("exit 5"), t.job("sleep 600")];
      await client.call("spawn", { handle: "done", ...done, labels, detached: true });
      await client.call("spawn", { handle: "waiting", ...waiting, labels, detached: true });
      const { id } = waiting;
      t.like("wait", await client.call("wait", { id: done.id }), { id: done.id, status: "exited", exit: { code: 5 } });
      t.like("get", await client.call("get", { id }), { id, status: "running", exit: null });
      t.like("list", await client.call("list", { labels }), { ids: [done.id, id] });
      t.like("list by status", await client.call("list", { labels, statuses: ["running"] }), { ids: [id] });
      await t.rejects("release while it runs", client.call("release", { id }), "INVALID_STATE");
      t.like("cancel", await client.call("cancel", { id }), { status: "cancelled" });
      await client.call("release", { id });
      await t.rejects("get after release", client.call("get", { id }), "EXPIRED");
    },
  },
  {
    name: "client/records/list-every-page",
    rules: ["11.2"],
    needs: ["records"],
    async run(t) {
      const labels = { case: t.id() };
      // One more than a page holds by default.
      const ids = Array.from({ length: 101 }, () => t.id());
      for (const id of ids) await t.process.exec({ command: "true", id, labels });
      t.like("list", await (await t.client()).call("list", { labels }), { ids });
    },
  },
  {
    name: "client/attach/from-a-cursor",
    rules: ["8.8", "10.6"],
    needs: ["detach"],
    async run(t) {
      const job = t.job("echo one; echo > ready; cat; exit 4");
      await t.process.spawn({ ...job, openStdin: true });
      await t.written("ready");
      const client = await t.client();
      await client.call("attach", { handle, id: job.id, cursor: 2 });
      await client.call("write", { handle, data: base64("two\n") });
      await client.call("endInput", { handle });
      t.digest("stdout", await client.call("drain", stdout), "e\ntwo\n");
      t.equal("the exit", await client.call("exit", { handle }), { code: 4 });
    },
  },
  {
    name: "client/attach/owner-observer-and-takeover",
    rules: ["8.12", "10.2", "10.4"],
    async run(t) {
      const [owner, other] = await Promise.all([t.client(), t.client()]);
      const job = t.job("cat");
      const { id } = job;
      await owner.call("spawn", { handle, ...job, openStdin: true });
      await owner.call("write", { handle, data: base64("one\n") });
      await t.readUntil(owner, handle, "one\n");
      await t.rejects("a second owner", other.call("attach", { handle: "refused", id }), "ALREADY_ATTACHED");
      await other.call("attach", { handle: "observer", id, readOnly: true });
      await other.call("attach", { handle, id, takeover: true });
      await t.rejects("the replaced owner's read", owner.call("drain", stdout), "ALREADY_ATTACHED");
      await other.call("write", { handle, data: base64("two\n") });
      await other.call("endInput", { handle });
      t.digest("the new owner's stdout", await other.call("drain", stdout), "one\ntwo\n");
      t.digest("the observer's stdout", await other.call("drain", { ...stdout, handle: "observer" }), "one\ntwo\n");
    },
  },
  {
    name: "client/attach/gap-is-not-hidden",
    rules: ["8.11"],
    needs: ["detach", "records"],
    async run(t) {
      const job = t.job("head -c 3000000 /dev/zero");
      const { id } = job;
      await t.process.spawn({ ...job, retainBytes: 1000n });
      const { record } = await t.process.wait({ id, waitMs: t.limits.maxWaitMs });
      const missingBytes = Number(record?.retainedFrom);
      const client = await t.client();
      await client.call("attach", { handle: "events", id, readOnly: true });
      const first = await client.call("event", { handle: "events" });
      t.like("the first event", first, { stream: "gap", missingBytes, cursor: missingBytes });
      await client.call("attach", { handle, id, readOnly: true });
      await t.rejects("a byte stream over the gap", client.call("drain", stdout), "EXPIRED");
    },
  },
  {
    name: "client/attach/manual-acknowledgement",
    rules: ["8.6", "8.9", "10.3"],
    async run(t) {
      const job = t.job("printf a; read x; printf b >&2; read x; printf c");
      const { id } = job;
      const reading = { handle, ownerKey: "key", manualAck: true };
      const acknowledged = async () => (await t.process.get({ id })).record?.acknowledged;
      const first = await t.client();
      await first.call("spawn", { ...job, ...reading, openStdin: true });
      t.like("an event", await first.call("event", { handle }), { stream: "stdout", data: base64("a"), cursor: 1 });
      await first.call("ack", { handle, cursor: 1 });
      await t.until("the acknowledgement", async () => (await acknowledged()) === 1n);
      await first.call("write", { handle, data: base64("\n") });
      const unacknowledged = { stream: "stderr", data: base64("b"), cursor: 2 };
      t.like("the next event", await first.call("event", { handle }), unacknowledged);
      await first.call("close", {});
      t.equal("what is acknowledged after a read with no ack", await acknowledged(), 1n);

      const second = await t.client();
      await second.call("attach", { ...reading, id, cursor: 1 });
      t.like("the event again", await second.call("event", { handle }), unacknowledged);
      await second.call("write", { handle, data: base64("\n") });
      t.like("the last event", await second.call("event", { handle }), { data: base64("c"), cursor: 3 });
      t.like("after it", await second.call("event", { handle }), { stream: "end" });
    },
  },
];
