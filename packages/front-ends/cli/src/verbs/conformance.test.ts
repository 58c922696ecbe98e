import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { runCli, runCliInShell, startAgent, type TestAgent } from "@guestwire/testing";
import { afterAll, beforeAll, expect, test } from "vitest";

const CASE = "output/no-final-newline";
/** A command prefix that discards the output and keeps the exit code. */
const LOSSY = `sh -c '"$@" > /dev/null' sh`;

let agent: TestAgent;
beforeAll(async () => {
  agent = await startAgent();
});
afterAll(() => agent.stop());

test("lists cases with no target", async () => {
  expect((await runCli(["conformance", "--list", CASE])).stdout).toMatch(new RegExp(`^${CASE} +\\d+\\.\\d+.*\n$`));
  const { stdout } = await runCli(["conformance", "--list", "--json", "--client", "-"]);
  expect(JSON.parse(stdout)[0]).toMatchObject({ name: expect.stringMatching(/^client\//), exclusive: false });
});

test("writes every report", async () => {
  const [junit, scorecard] = [join(agent.dir, "report.xml"), join(agent.dir, "report.md")];
  const html = join(agent.dir, "report.html");
  const reports = ["--json", "--junit", junit, "--scorecard", scorecard, "--html", html];
  const result = await runCli(["conformance", "--target", agent.target, "--protocol", "grpc", ...reports, CASE]);
  expect(result).toMatchObject({ code: 0, stderr: expect.stringMatching(/1\/1 +passed +output/) });
  expect(JSON.parse(result.stdout)).toMatchObject({ ok: true, results: [{ name: CASE, verdict: "passed" }] });
  expect(readFileSync(junit, "utf8")).toContain('tests="1" failures="0"');
  expect(readFileSync(scorecard, "utf8")).toContain(`| \`${CASE}\` | passed |`);
  expect(readFileSync(html, "utf8")).toContain(`<code>${CASE}</code>`);
  expect(readFileSync(html, "utf8")).not.toContain(agent.dir);
});

test("a profile that the run has not shown exits 1", async () => {
  const flags = ["--profile", "core", "--repeat", "2", "--trace"];
  const { code, stdout } = await runCli(["conformance", "--target", agent.target, ...flags, CASE]);
  expect(code).toBe(1);
  expect(stdout).toMatch(/passed 2 of 2.* Exec > \{command.*keeps it from core\/1.*the selection was partial/s);
});

test("a failure exits 1, and the command that it prints fails the same way", async () => {
  const first = await runCli(["conformance", "--via", LOSSY, CASE], { env: { GUESTWIRE_TARGET: agent.target } });
  expect(first).toMatchObject({ code: 1, stdout: expect.stringContaining("wanted: 'abc'\n  actual: ''") });
  expect(first.stdout, "the text of its rule").toMatch(/\| 8\.1 {2}\w+/);
  const again = await runCliInShell(/rerun: +(.*)/.exec(first.stdout)[1]);
  expect(again).toMatchObject({ code: 1, stdout: expect.stringContaining("wanted: 'abc'") });
});

test("a known failure exits 0 until it passes", async () => {
  const known = join(agent.dir, "known.txt");
  writeFileSync(known, `# loses output\n${CASE}\n`);
  expect((await runCli(["conformance", "--via", LOSSY, "--known-failures", known, CASE])).code).toBe(0);
  expect((await runCli(["conformance", "--via", "env", "--known-failures", known, CASE])).code).toBe(1);
});

test.each([
  [[], /no target/],
  [["--via", " "], /not empty/],
  [["--via", "env", "--target", "unix:/none"], /only one of/],
  [["--via", "env", "--client", "x"], /cannot be used with/],
  [["--via", "env", "no/such-case"], /matches no case/],
  [["--via", "env", "--jobs", "0"], /more than 0/],
  [["--via", "false"], /cannot run \/bin\/sh/],
])("%j is a broken set-up", async (args, message) => {
  expect(await runCli(["conformance", ...args])).toMatchObject({ code: 125, stderr: expect.stringMatching(message) });
});
