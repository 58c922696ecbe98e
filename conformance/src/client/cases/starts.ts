// Checks the fields that a client sets on a start, and that it does not retry a start after the backend may have
// forgotten the id.
import { InfoResponseSchema } from "@guestwire/protocol";
import type { ClientCase } from "../context.ts";
import { forwardEdited } from "../forging.ts";
import { watchedClient } from "../watching.ts";

const handle = "child";

export const startCases: ClientCase[] = [
  {
    name: "client/start/says-whether-its-id-was-made-up",
    rules: ["4.7"],
    async run(t) {
      const { client, starts } = await watchedClient(t);
      await client.call("exec", t.sh(":"));
      await client.call("spawn", { handle, ...t.sh(":") });
      await client.call("exec", { ...t.job(":"), generatedId: true });
      await client.call("exec", t.job(":"));
      await client.call("spawn", { handle: "chosen", ...t.job(":") });
      const said = starts.map(({ generatedId }) => generatedId);
      t.equal("generated_id of three made-up ids and two chosen ones", said, [true, true, true, false, false]);
    },
  },
  {
    name: "client/start/not-repeated-once-its-id-may-be-forgotten",
    rules: ["4.7"],
    async run(t) {
      const idMemoryMs = Math.ceil(Math.min(t.patience(1500), 10_000));
      const proxy = await t.proxy();
      let execs = 0;
      // The first Exec goes nowhere, which to the client is the same as one that ran and was forgotten.
      proxy.onCall = (call) => {
        if (call.method === "Exec" && ++execs === 1) return undefined;
        if (call.method !== "Info") return call.forward();
        return forwardEdited(call, InfoResponseSchema, ({ limits }) => Object.assign(limits ?? {}, { idMemoryMs }));
      };
      const call = (await t.client({ target: proxy.target })).call("exec", t.sh(": > ran"));
      await t.until("the start", () => execs > 0);
      await t.sleep(idMemoryMs);
      proxy.cut();
      await t.rejects("the exec", call, { started: "unknown" });
      t.equal("the folder", await t.run("ls"), "");
    },
  },
  {
    name: "client/start/no-timeout",
    rules: ["6.3"],
    async run(t) {
      const { client, starts } = await watchedClient(t);
      t.digest("stdout", (await client.call("exec", { ...t.job("echo on"), noTimeout: true })).stdout, "on\n");
      // `timeout_ms` is the fallback for a backend that does not know `no_timeout`.
      t.like("the Exec", starts[0], { noTimeout: true, timeoutMs: t.limits.maxTimeoutMs });
      await client.call("spawn", { handle, ...t.job("exit 3"), noTimeout: true });
      t.equal("the exit", await client.call("exit", { handle }), { code: 3 });
    },
  },
  {
    name: "client/start/long-shell-text",
    rules: ["3.14"],
    async run(t) {
      if (t.info.protocolRevision < 2) t.unsupported("needs a backend of revision 2");
      const { client, starts } = await watchedClient(t);
      const job = { line: `#${"x".repeat(200_000)}\necho on`, login: false, id: t.id() };
      t.digest("stdout", (await client.call("shell", job)).stdout, "on\n");
      t.like("the Exec", starts[0], { shellText: true });
    },
  },
  {
    name: "client/start/a-mebibyte-of-arguments",
    rules: ["14.1"],
    async run(t) {
      const size = Math.min(65_536, t.limits.maxArgBytes);
      // Just past 1 MiB where the backend allows it, with room left for the shell's own arguments.
      const count = Math.min(17, Math.floor(t.limits.maxArgsTotalBytes / size) - 1);
      const job = t.sh('printf %s "$@" | wc -c | tr -d " "', ...Array<string>(count).fill("x".repeat(size)));
      t.digest("stdout", (await (await t.client()).call("exec", { ...job, id: t.id() })).stdout, `${count * size}\n`);
    },
  },
];
