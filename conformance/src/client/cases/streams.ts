// Checks a client's `spawn`: streaming input and output, in bulk and in both directions, with backpressure.
import { randomBytes } from "node:crypto";
import { MiB, seq } from "../../cases/support/programs.ts";
import { base64, type ClientCase } from "../context.ts";

/** What a client may hold of output that its caller has not read. */
const CLIENT_BUFFER_BYTES = 32 * MiB;
const handle = "child";
const stdout = { handle, stream: "stdout" } as const;
const stderr = { handle, stream: "stderr" } as const;

export const streamCases: ClientCase[] = [
  {
    name: "client/spawn/prompt",
    rules: ["3.12", "8.3", "9.2"],
    async run(t) {
      const client = await t.client();
      const job = t.job('echo $$ > pid; printf "name? "; read n; echo "hi $n"; echo bye >&2; exit 3');
      const started = await client.call("spawn", { handle, ...job, openStdin: true });
      t.equal("the prompt", await t.readUntil(client, handle, "name? "), "name? ");
      t.like("the child", started, { id: job.id, pid: Number(await t.written("pid")) });
      await client.call("write", { handle, data: base64("bo\n") });
      t.digest("the rest of stdout", await client.call("drain", stdout), "hi bo\n");
      t.digest("stderr", await client.call("drain", stderr), "bye\n");
      t.like("the record", await client.call("result", { handle }), { status: "exited", exit: { code: 3 } });
    },
  },
  {
    name: "client/spawn/end-of-input",
    rules: ["9.1", "9.5"],
    async run(t) {
      const client = await t.client();
      await client.call("spawn", { handle, ...t.job("sort"), openStdin: true });
      for (const line of ["b\n", "a\n"]) await client.call("write", { handle, data: base64(line) });
      await client.call("endInput", { handle });
      t.digest("stdout", await client.call("drain", stdout), "a\nb\n");
      await client.call("spawn", { handle: "closed", ...t.job("cat") });
      t.equal("the exit of cat with no input", await client.call("exit", { handle: "closed" }), { code: 0 });
    },
  },
  {
    name: "client/spawn/split-character",
    rules: ["8.1"],
    async run(t) {
      const client = await t.client();
      await client.call("spawn", { handle, ...t.job(String.raw`printf "\342\202"; sleep 0.2; printf "\254"`) });
      t.digest("stdout", await client.call("drain", stdout), "€");
    },
  },
  {
    name: "client/spawn/slow-reader",
    rules: ["8.1"],
    async run(t) {
      const client = await t.client();
      await client.call("spawn", { handle, ...t.job("seq 1 200000; printf END") });
      t.digest("stdout", await client.call("drain", { ...stdout, pauseMs: 5 }), `${seq(200_000)}END`);
      t.equal("the exit", await client.call("exit", { handle }), { code: 0 });
    },
  },
  {
    name: "client/spawn/exit-before-reading",
    rules: ["5.4", "5.5"],
    async run(t) {
      const client = await t.client();
      await client.call("spawn", { handle, ...t.job("seq 1 5000; exit 4") });
      t.equal("the exit", await client.call("exit", { handle }), { code: 4 });
      t.digest("stdout", await client.call("drain", stdout), seq(5000));
    },
  },
  {
    name: "client/spawn/both-streams-in-bulk",
    rules: ["8.2"],
    async run(t) {
      const client = await t.client();
      await client.call("spawn", { handle, ...t.job("seq 1 900000 & seq 1 800000 >&2; wait") });
      const [out, err] = [client.call("drain", stdout), client.call("drain", stderr)];
      t.digest("stdout", await out, seq(900_000));
      t.digest("stderr", await err, seq(800_000));
    },
  },
  {
    name: "client/spawn/duplex",
    rules: ["9.2", "9.4"],
    async run(t) {
      const client = await t.client();
      const data = randomBytes(64 * MiB);
      await client.call("spawn", { handle, ...t.job("cat"), openStdin: true });
      const file = await t.hostFile(data);
      const writing = client.call("write", { handle, file }).then(() => client.call("endInput", { handle }));
      await t.sleep(1000);
      const [echoed] = await Promise.all([client.call("drain", stdout), writing]);
      t.digest("stdout", echoed, data);
    },
  },
  {
    name: "client/spawn/broken-input-pipe",
    rules: ["9.6"],
    async run(t) {
      const client = await t.client();
      await client.call("spawn", { handle, ...t.job("head -c 1; exit 3"), openStdin: true });
      // Whether the write fails depends on how much of it was accepted in time. It must end, and harm nothing.
      await client.call("write", { handle, file: await t.hostFile(Buffer.alloc(4 * MiB, "x")) }).catch(() => {});
      t.digest("stdout", await client.call("drain", stdout), "x");
      t.equal("the exit", await client.call("exit", { handle }), { code: 3 });
    },
  },
  {
    name: "client/spawn/backpressure",
    rules: ["8.5", "8.7"],
    async run(t) {
      const client = await t.client();
      const allowed = t.limits.windowBytes + CLIENT_BUFFER_BYTES;
      const total = allowed + 16 * MiB;
      const job = t.job(`head -c ${total} /dev/zero`);
      await client.call("spawn", { handle, ...job });
      const written = async () => Number((await t.process.get({ id: job.id })).record?.outputBytes);
      const stopped = async () => {
        const before = await written();
        await t.sleep(Math.min(t.patience(500), 2000));
        return (await written()) === before && before;
      };
      t.between("the bytes written with no reader", Number(await t.until("a pause", stopped, 30_000)), 1, allowed);
      t.digest("another call's stdout", (await client.call("exec", t.job("echo on"))).stdout, "on\n");
      t.digest("stdout", await client.call("drain", stdout), Buffer.alloc(total));
    },
  },
];
