import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { startCommand } from "@guestwire/testing";
import { agentForTest, folderForTest } from "@guestwire/testing/scoped";
import { expect, onTestFinished, test } from "vitest";
import { startService } from "../local/service.ts";
import { startCluster } from "../test/cluster.ts";

const ROOT = join(import.meta.dirname, "../../../..");

test("the page's worker and workflow run", async () => {
  const page = readFileSync(join(ROOT, "docs/temporal.md"), "utf8");
  const [worker, workflow, ...others] = [...page.matchAll(/^```ts\n(.*?)^```/gms)].map(([, code]) => code);
  expect(others).toEqual([]);
  const cluster = await startCluster({ cachedWorkflows: 0, workflows: workflow });
  onTestFinished(cluster.stop);
  const agent = await agentForTest();
  mkdirSync(join(agent.dir, "sources/app"), { recursive: true });
  writeFileSync(join(agent.dir, "sources/app/build.sh"), 'mkdir dist; echo "$NPM_TOKEN" > dist/token; echo built');
  const file = join(cluster.project, "page-worker.js");
  const local = worker
    .replace("localhost:7233", cluster.address)
    .replace("hvsock:/run/vm1/v.sock", agent.target)
    .replaceAll("/srv/ci", agent.dir);
  writeFileSync(file, local);
  onTestFinished((await startService([process.execPath, file], /RUNNING/, { NPM_TOKEN: "secret" })).stop);

  const result = await (await cluster.startWorkflow("build")).result();
  expect(result).toMatchObject({ ok: true, stdoutText: "built\n" });
  expect(readFileSync(join(agent.dir, "results/latest/dist/token"), "utf8")).toBe("secret\n");
  expect(readFileSync(join(agent.dir, `logs/${result.executionId}.stdout`), "utf8")).toBe("built\n");
});

/** Runs the example as `npm run example:temporal` does, with a temporary folder of its own. */
function startExample(args: string[], env: Record<string, string> = {}) {
  const scratch = folderForTest();
  const command = [process.execPath, "--import", "tsx", "examples/temporal/start.ts", ...args];
  const example = startCommand(command, { cwd: ROOT, env: { TMPDIR: scratch, TSX_DISABLE_CACHE: "1", ...env } });
  onTestFinished(() => void example.process.kill("SIGKILL"));
  const inherited = (pid: string): boolean => {
    try {
      return readFileSync(`/proc/${pid}/environ`, "utf8").includes(`TMPDIR=${scratch}\0`);
    } catch {
      return false;
    }
  };
  return { example, leftOver: () => [...readdirSync("/proc").filter(inherited), ...readdirSync(scratch)] };
}

test("the example runs its matrix on two guests, and leaves nothing", async () => {
  const { example, leftOver } = startExample(["--accel", "tcg"]);
  const { code, stdout, stderr } = await example.result;
  expect(code, stderr).toBe(0);
  expect(
    stdout
      .replace(/ on host-\d/g, "")
      .trim()
      .split("\n")
      .sort(),
  ).toEqual([
    "passed: punctuation under bash",
    "passed: punctuation under sh",
    "passed: words under bash",
    "passed: words under sh",
  ]);
  await expect.poll(leftOver).toEqual([]);
});

test("the example leaves nothing when it is killed", async () => {
  const { example, leftOver } = startExample(["--accel", "tcg", "--hosts", "1"]);
  await expect.poll(() => example.stderr, { timeout: 500_000 }).toContain("running the matrix");
  expect(leftOver().length).toBeGreaterThan(4);
  example.process.kill("SIGKILL");
  await expect.poll(leftOver).toEqual([]);
});

test("with no way to get a server, the example says what to install", async () => {
  const { example } = startExample([], { PATH: folderForTest(), GUESTWIRE_CACHE_DIR: folderForTest() });
  expect(await example.result).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/`temporal` command on PATH.*micromamba/),
  });
});
