// Checks a client's `exec`, `shell` and `script` on a healthy connection, and how it reports the backend's errors.
import { randomBytes } from "node:crypto";
import { ALL_BYTES, MiB } from "../../cases/support/programs.ts";
import { base64, type ClientCase } from "../context.ts";
import type { ClientError } from "../driver.ts";

export const execCases: ClientCase[] = [
  {
    name: "client/exec/streams-and-code",
    rules: ["5.1", "8.2"],
    async run(t) {
      const client = await t.client();
      const result = await client.call("exec", t.job("printf out; printf err >&2; exit 7"));
      t.digest("stdout", result.stdout, "out");
      t.digest("stderr", result.stderr, "err");
      t.like("the result", result, { truncated: false, record: { status: "exited", exit: { code: 7 } } });
      const merged = await client.call("exec", { ...t.job("echo 1; echo 2 >&2; echo 3"), mergeStderr: true });
      t.digest("merged output", merged.stdout, "1\n2\n3\n");
    },
  },
  {
    name: "client/exec/arguments-unchanged",
    rules: ["3.1"],
    async run(t) {
      const args = ["[%s]", "", "a b", "$HOME", "*", "x\ny", "€'\""];
      const result = await (await t.client()).call("exec", { command: "printf", args, id: t.id() });
      t.digest("stdout", result.stdout, "[][a b][$HOME][*][x\ny][€'\"]");
    },
  },
  {
    name: "client/exec/directory-and-environment",
    rules: ["3.3", "3.4"],
    async run(t) {
      const job = t.job('echo "$A"; env | grep ^EMPTY=; : > here');
      const result = await (await t.client()).call("exec", { ...job, env: { A: "b=c d", EMPTY: "" } });
      t.digest("stdout", result.stdout, "b=c d\nEMPTY=\n");
      t.equal("the folder", await t.run("ls"), "here\n");
    },
  },
  {
    name: "client/exec/user",
    rules: ["13.1"],
    needs: ["user"],
    async run(t) {
      if ((await t.run("id -u")) !== "0\n") t.unsupported("needs a backend that runs as root");
      const result = await (await t.client()).call("exec", { ...t.job("id -u; id -g"), user: "4321:4322" });
      t.digest("stdout", result.stdout, "4321\n4322\n");
    },
  },
  {
    name: "client/exec/binary-input",
    rules: ["8.1", "9.1", "9.2"],
    async run(t) {
      const client = await t.client();
      t.digest("stdout", (await client.call("exec", { ...t.job("cat"), data: base64(ALL_BYTES) })).stdout, ALL_BYTES);
      t.digest("stdout with no input", (await client.call("exec", t.job("cat"))).stdout, "");
    },
  },
  {
    name: "client/exec/large-input-and-output",
    rules: ["8.1", "9.2"],
    async run(t) {
      // Past the 4 MiB that RPC libraries allow a message by default.
      const data = randomBytes(Math.min(6 * MiB, t.limits.maxExecStdinBytes, t.limits.maxExecOutputBytes));
      const job = { ...t.job("cat"), file: await t.hostFile(data), maxOutputBytes: data.length };
      t.digest("stdout", (await (await t.client()).call("exec", job)).stdout, data);
    },
  },
  {
    name: "client/exec/signal-is-no-code",
    rules: ["5.1", "5.2"],
    async run(t) {
      const client = await t.client();
      const exitOf = async (script: string) => (await client.call("exec", t.job(script))).record.exit;
      t.equal("kill -KILL", await exitOf("kill -KILL $$"), { signal: 9, name: "SIGKILL" });
      t.equal("exit 9", await exitOf("exit 9"), { code: 9 });
      t.equal("exit 137", await exitOf("exit 137"), { code: 137 });
      t.equal("exit 0", await exitOf("exit 0"), { code: 0 });
      t.equal("kill -36", await exitOf("kill -36 $$"), { signal: 36, name: null });
    },
  },
  {
    name: "client/exec/shell",
    rules: ["3.1"],
    async run(t) {
      const client = await t.client();
      const line = "echo a b | wc -w | tr -d ' '";
      const [plain, login] = [t.id(), t.id()];
      t.digest("stdout", (await client.call("shell", { line, login: false, id: plain })).stdout, "2\n");
      await client.call("shell", { line, id: login });
      const recordOf = async (id: string) => (await t.process.get({ id })).record;
      t.like("what was run", await recordOf(plain), { command: "/bin/sh", args: ["-c", line] });
      t.like("what was run by default", await recordOf(login), { command: "/bin/sh", args: ["-lc", line] });
    },
  },
  {
    name: "client/exec/script",
    rules: ["3.10"],
    needs: ["script"],
    async run(t) {
      // Longer than an argument may be.
      const script = `#${"x".repeat(200_000)}\necho "$1|$2"; cat\n`;
      const job = { script, args: ["a b", "*"], data: base64("input"), cwd: t.dir, id: t.id() };
      t.digest("stdout", (await (await t.client()).call("script", job)).stdout, "a b|*\ninput");
    },
  },
  {
    name: "client/exec/output-limit",
    rules: ["8.13"],
    async run(t) {
      const call = (await t.client()).call("exec", { ...t.job("yes"), maxOutputBytes: 1000 });
      const { result } = (await t.rejects("an exec past its limit", call, "QUOTA_EXCEEDED")) as ClientError;
      t.digest("the output so far", result?.stdout, "y\n".repeat(500));
    },
  },
  {
    name: "client/exec/truncate",
    rules: ["8.14"],
    needs: ["truncate"],
    async run(t) {
      const job = t.job("printf head; head -c 100000 /dev/zero; printf tail");
      const result = await (await t.client()).call("exec", { ...job, maxOutputBytes: 8, onOverflow: "truncate" });
      t.like("the result", result, { truncated: true, record: { exit: { code: 0 } } });
      t.digest("stdout", result.stdout, "headtail");
    },
  },
  {
    name: "client/exec/many-at-once",
    rules: ["3.13"],
    async run(t) {
      const client = await t.client();
      // None ends until all have started.
      const job = (n: number) => t.job(`: > ${n}; until [ -e go ]; do sleep 0.2; done; echo ${n}`);
      const calls = Array.from({ length: 12 }, (_, n) => client.call("exec", job(n)));
      await t.until("all to start", async () => Number(await t.run("ls | wc -l")) === calls.length, 30_000);
      await t.run(": > go");
      for (const [n, call] of calls.entries()) t.digest(`stdout of call ${n}`, (await call).stdout, `${n}\n`);
    },
  },
  {
    name: "client/errors/start-failed",
    rules: ["2.1", "3.9"],
    async run(t) {
      const client = await t.client();
      const command = `${t.dir}/missing`;
      const wanted = { code: "START_FAILED", step: "program", errno: "ENOENT", path: command, started: "no" } as const;
      const id = t.id();
      await t.rejects("exec", client.call("exec", { command, id }), { ...wanted, executionId: id });
      await t.rejects("spawn", client.call("spawn", { handle: "a", command, id: t.id() }), wanted);
      const lost = client.call("exec", { command: "true", cwd: command, id: t.id() });
      await t.rejects("exec in a missing folder", lost, { ...wanted, step: "cwd" });
    },
  },
  {
    name: "client/errors/refusals",
    rules: ["2.2", "4.3", "4.7", "14.1"],
    async run(t) {
      const client = await t.client();
      const long = client.call("exec", { command: "true", args: ["x".repeat(t.limits.maxArgBytes + 1)], id: t.id() });
      await t.rejects("a long argument", long, {
        code: "INVALID_ARGUMENT",
        limit: "max_arg_bytes",
        limitValue: t.limits.maxArgBytes,
      });
      await t.rejects("get of an unknown id", client.call("get", { id: t.id() }), "NOT_FOUND");
      const job = t.job(":");
      await client.call("exec", job);
      const other = client.call("exec", { command: "false", id: job.id });
      await t.rejects("another command under a used id", other, "ALREADY_EXISTS");
    },
  },
  {
    name: "client/errors/wrong-token",
    rules: ["16.1"],
    async run(t) {
      if (t.token === undefined) t.unsupported("needs a backend with a token");
      await t.rejects("connect", t.client({ token: `${t.token}-wrong` }), "UNAUTHENTICATED");
    },
  },
];
