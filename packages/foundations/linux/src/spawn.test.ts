import { mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { openPipe, openPty, reap, spawn, WOULD_BLOCK } from "./index.ts";

const dir = mkdtempSync(join(tmpdir(), "guestwire-linux-"));
afterAll(() => rmSync(dir, { recursive: true }));

function readAll(source) {
  const chunks = [];
  return new Promise((resolve) =>
    source.whenReadable(() => {
      const buffer = Buffer.alloc(4096);
      const count = source.read(buffer, 0, buffer.length);
      if (count === WOULD_BLOCK) return;
      chunks.push(buffer.subarray(0, count));
      if (count > 0) return;
      source.close();
      resolve(Buffer.concat(chunks).toString());
    }),
  );
}

async function run(argv, options = {}) {
  const pty = options.terminal && openPty(113, 37);
  const { read, write } = pty ? { read: pty.master, write: pty.slave } : openPipe();
  const stdio = [pty ? write : undefined, write, write];
  const outcome = await new Promise((resolve) =>
    spawn({ paths: [argv[0]], argv, env: ["PATH=/usr/bin:/bin"], cwd: "/", stdio, ...options }, resolve),
  );
  write.close();
  const output = await readAll(read);
  if (outcome.kind === "failed") return { step: outcome.step, errno: outcome.error.code, path: outcome.path };
  await new Promise((resolve) => outcome.pidfd.whenReadable(resolve));
  const { status } = reap(outcome.pidfd);
  outcome.pidfd.close();
  return { output, status };
}

const sh = (script, options) => run(["/bin/sh", "-c", script], options);

function file(name, content, mode) {
  writeFileSync(join(dir, name), content, { mode });
  return join(dir, name);
}

test("tells a code from a signal, real-time ones included", async () => {
  expect((await sh("exit 137")).status).toEqual({ kind: "exited", code: 137 });
  expect((await sh("kill -40 $$")).status).toEqual({ kind: "signaled", signal: 40, coreDumped: false });
});

test("starts a program with clean signals, descriptors and limits, on pipes that can be reopened", async () => {
  expect((await run(["/bin/grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status"])).output).toBe(
    "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n",
  );
  const openFiles = Math.min(65_536, Number((await sh("ulimit -Hn")).output));
  expect((await sh("ls /proc/$$/fd; ulimit -n; umask; echo hi > /dev/stdout")).output).toBe(
    `0\n1\n2\n${openFiles}\n0022\nhi\n`,
  );
});

test("names the step and the errno of a failed start", async () => {
  expect(await run(["/bin/true"], { cwd: join(dir, "none") })).toMatchObject({ step: "cwd", errno: "ENOENT" });
  expect(await run([file("binary", "\x7fELF\0\0", 0o755)])).toMatchObject({ step: "program", errno: "ENOEXEC" });
  const rlimits = [{ resource: 7, soft: 2n, hard: 1n }];
  expect(await run(["/bin/true"], { rlimits })).toMatchObject({ step: "limits", errno: "EINVAL" });
});

test("searches as execvp does", async () => {
  const denied = file("denied", "echo no", 0o644);
  const plain = file("plain", 'echo "[$1]"', 0o755);
  expect((await run(["x", "a b"], { paths: ["/none/x", denied, plain] })).output).toBe("[a b]\n");
  expect(await run(["x"], { paths: ["/none/x", denied, "/none/y"] })).toEqual({
    step: "program",
    errno: "EACCES",
    path: denied,
  });
});

test("gives a sized, controlling terminal", async () => {
  expect((await sh("stty size < /dev/tty", { terminal: true })).output).toBe("37 113\r\n");
});

test("leaks no descriptor over many starts at once", async () => {
  const before = readdirSync("/proc/self/fd").length;
  const results = await Promise.all(Array.from({ length: 200 }, (_, i) => (i % 2 ? sh(`exit ${i}`) : run(["/none"]))));
  expect(results.map((result) => result.errno ?? result.status.code)).toEqual(
    results.map((_, i) => (i % 2 ? i : "ENOENT")),
  );
  expect(readdirSync("/proc/self/fd").length).toBe(before);
});
