import { once } from "node:events";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { openTmux, runCli, runCliInShell, startAgent, startCli } from "@guestwire/testing";
import { agentForTest, folderForTest } from "@guestwire/testing/scoped";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";

const PATIENTLY = { timeout: 60_000 };
let agent;
let env;
beforeAll(async () => {
  agent = await startAgent();
  env = { GUESTWIRE_TARGET: agent.target };
});
afterAll(() => agent.stop());

function start(args, options) {
  const cli = startCli(args, { env, ...options });
  onTestFinished(() => void cli.process.kill("SIGKILL"));
  return cli;
}

test("cp copies trees, several files and the standard streams", async () => {
  const line = `set -e; mkdir app out; echo a > app/a; echo b > b; echo c > c; mkfifo app/fifo
    guestwire cp -r app guest:
    guestwire cp b c guest:app
    echo d | guestwire cp - guest:app/d
    guestwire cp -r guest:app/. out
    cat out/*; guestwire cp guest:app/a guest:app/d -`;
  expect(await runCliInShell(line, { env, cwd: folderForTest() })).toEqual({
    code: 0,
    stdout: "a\nb\nc\nd\na\nd\n",
    stderr: "guestwire: skipped app/fifo: it is not a file, a folder or a link\n",
  });
});

test("cp expands a glob in the guest, unless a file has that very name", async () => {
  const home = join(folderForTest(), "[home]");
  const envFile = join(folderForTest(), "env");
  writeFileSync(envFile, `HOME=${home}\n`, { mode: 0o600 });
  const own = await agentForTest({ args: ["--env-file", envFile] });
  for (const folder of [home, join(own.workspace, "dist")]) {
    mkdirSync(folder);
    for (const name of ["a.whl", "b.whl", ".c.whl", "[id].ts", "i.ts"]) writeFileSync(join(folder, name), `${name}\n`);
  }
  writeFileSync(Buffer.from(`${home}/\xe9.whl`, "latin1"), "");
  const line = `set -e; guestwire cp 'guest:dist/*.whl' 'guest:dist/[id].ts' .
    guestwire cp 'guest:dist/[ij].ts' one; guestwire cp --create-parents 'guest:~/?.whl' made
    LC_ALL=C ls -Ab . made; cat one; guestwire cp 'guest:dist/{a,b}.whl' -`;
  expect(await runCliInShell(line, { env: { GUESTWIRE_TARGET: own.target }, cwd: folderForTest() })).toEqual({
    code: 0,
    stdout: ".:\n[id].ts\na.whl\nb.whl\nmade\none\n\nmade:\na.whl\nb.whl\n\\351.whl\ni.ts\na.whl\nb.whl\n",
    stderr: "",
  });
});

test("cp takes pipes, ~ for the user's home, and advice that can be followed", async () => {
  const home = folderForTest();
  const envFile = join(folderForTest(), "env");
  writeFileSync(envFile, `HOME=${home}\n`, { mode: 0o600 });
  const own = await agentForTest({ args: ["--env-file", envFile] });
  const line = `set -e; command=("$@"); guestwire() { "\${command[@]}" "$@"; }; echo a > a
    guestwire cp <(echo hi) guest:~/note
    guestwire cp a guest:./~
    guestwire cp --create-parents a guest:new/dir/f
    guestwire cp --create-parents guest:~/note out/dir/
    guestwire cp guest:./~ >(cat > piped); wait $!
    cat out/dir/note piped; guestwire cp guest:new/dir/f /dev/null`;
  const cwd = folderForTest();
  writeFileSync(join(cwd, "script"), line);
  expect(await runCliInShell('bash script "$node" -- "$cli"', { env: { GUESTWIRE_TARGET: own.target }, cwd })).toEqual({
    code: 0,
    stdout: "hi\na\n",
    stderr: "",
  });
  expect([readdirSync(home), readdirSync(own.workspace)]).toEqual([["note"], ["new", "~"]]);
});

test.each([
  [["cp", "/etc/passwd", "guest:no/folder/f"], "add --create-parents"],
  [["cp", "/etc/passwd", "guest:no/folder/"], "add --create-parents"],
  [["cp", "guest:/etc/passwd", "no/folder/f"], "add --create-parents"],
  [["cp", "a", "b"], "exactly one side"],
  [["cp", "guest:a", "guest:b"], "exactly one side"],
  [["cp", ".", "guest:x"], "is a folder: add -r"],
  [["cp", "guest:missing", "."], 'missing": no such file or directory (ENOENT)'],
  [["cp", "guest:a", "guest:b", "/dev/null"], "must be a folder"],
  [["cp", "guest:*.missing", "."], 'nothing in the guest matches "*.missing"'],
  [["cp", "guest:/etc/{group,passwd}", "no-folder"], 'the destination "no-folder" must be a folder'],
  [["cp", "guest:/et?", "."], "matches a folder: add -r"],
  [["forward", "80:99999"], "Give ports from 1 to 65535"],
])("%j fails with its reason", async (args, reason) => {
  expect(await runCli(args, { env, cwd: folderForTest() })).toMatchObject({
    code: 125,
    stderr: expect.stringContaining(reason),
  });
});

test("an interrupted cp leaves the old content, and no upload", async () => {
  const dir = join(agent.workspace, "interrupted");
  mkdirSync(dir);
  writeFileSync(join(dir, "file"), "old");
  const cli = start(["cp", "-", "guest:interrupted/file"]);
  await new Promise((resolve) => cli.process.stdin.write(Buffer.alloc(4 << 20), resolve));
  cli.process.kill("SIGINT");
  expect(await cli.result).toMatchObject({ stderr: "" });
  expect(cli.process.signalCode).toBe("SIGINT");
  expect([readdirSync(dir), readFileSync(join(dir, "file"), "utf8")]).toEqual([["file"], "old"]);
  expect(JSON.parse((await runCli(["stats", "--json"], { env })).stdout).agent.uploads).toBe(0);
});

test("cp shows a progress bar on a terminal", async () => {
  const file = join(folderForTest(), "big");
  writeFileSync(file, Buffer.alloc(3 << 20));
  const window = await openTmux(env);
  onTestFinished(() => window.close());
  await window.type(`guestwire cp ${file} guest:`);
  await expect
    .poll(() => window.screen(), PATIENTLY)
    .toMatch(/^\[#{30}\] 100% {2}3\.0 MiB of 3\.0 MiB .*\/s\nhost\$$/m);
});

test("forward serves until it is interrupted, and reports a server that is gone", async () => {
  const server = createServer((_, response) => response.setHeader("connection", "close").end("hello"));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address();
  const cli = start(["forward", `0:${port}`]);
  await expect.poll(() => cli.stdout, PATIENTLY).toMatch(new RegExp(`^127\\.0\\.0\\.1:\\d+ -> guest:${port}\n$`));
  const url = `http://${cli.stdout.split(" ")[0]}`;
  expect(await (await fetch(url)).text()).toBe("hello");
  await once(server.close(), "close");
  await expect(fetch(url)).rejects.toThrow();
  await expect.poll(() => cli.stderr, PATIENTLY).toContain(`port ${port} of the guest: nothing listens there`);
  cli.process.kill("SIGINT");
  expect((await cli.result).code).toBe(0);
});

test("stats --watch gives CPU use since the boot, and then since the last read", async () => {
  const cli = start(["stats", "--watch", "50ms"]);
  await expect.poll(() => cli.stdout, PATIENTLY).toMatch(/% busy since the boot\n.*\n\nuptime .*% busy\n/s);
  expect(cli.stdout).toMatch(/^agent pid +[1-9]\d*, restarts 0$/m);
  expect(cli.stdout).toMatch(/^disk +\S+ \(\w+, workspace\): /m);
});
