// Every verb gives all the output that it was asked for, or says what is missing and exits with 125.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { runCli, startAgent, type TestAgent } from "@guestwire/testing";
import { afterAll, beforeAll, describe, expect, test } from "vitest";

let agent: TestAgent;
beforeAll(async () => {
  agent = await startAgent();
});
afterAll(() => agent.stop());

const cli = (...args) => runCli(args, { env: { GUESTWIRE_TARGET: agent.target } });
const summary = ({ code, stdout, stderr }) => ({ code, bytes: stdout.length, stderr });

describe.concurrent("what is no longer kept", () => {
  test("is reported by every verb that was asked for it, after which --tail asks for less", async () => {
    const run = ["exec", "--id", "long", "--retain", "64K"];
    const program = ["--", "seq", "200000"];
    expect(summary(await cli(...run, ...program))).toEqual({ code: 0, bytes: 1_288_895, stderr: "" });
    for (const args of [
      [...run, ...program],
      ["logs", "long"],
      ["logs", "-f", "long"],
      ["attach", "long"],
    ]) {
      const { code, stdout, stderr } = await cli(...args);
      const missing = Number(/(\d+) bytes of output before cursor \1 are no longer kept/.exec(stderr)?.[1]);
      expect([args, code, missing + stdout.length]).toEqual([args, 125, 1_288_895]);
    }
    const json = await cli(...run, "--json", ...program);
    expect([json.code, JSON.parse(json.stdout).truncated]).toEqual([125, true]);
    for (const verb of ["logs", "attach"])
      expect(await cli(verb, "long", "--tail", "14")).toEqual({ code: 0, stdout: "199999\n200000\n", stderr: "" });
    expect((await cli("logs", "long", "--tail", "1M", "--json")).code).toBe(125);
  });

  test("includes what --json has no room for, unless --max-output asked for the cut", async () => {
    const program = ["sh", "-c", "yes | head -c 17000000"];
    const cut = await cli("exec", "--json", ...program);
    expect([cut.code, cut.stderr]).toEqual([125, expect.stringMatching(/222784 bytes of output do not fit/)]);
    expect(await cli("exec", "--json", "--max-output", "1K", ...program)).toMatchObject({ code: 0, stderr: "" });
  });
});

describe.concurrent("by default", () => {
  test("a repeated id, and a detached execution, give all of 6.9 MB", async () => {
    const whole = { code: 0, bytes: 6_888_896, stderr: "" };
    for (const _ of [1, 2]) expect(summary(await cli("exec", "--id", "a", "seq", "1000000"))).toEqual(whole);
    const id = (await cli("exec", "-d", "seq", "1000000")).stdout.trim();
    await cli("wait", id);
    for (const verb of ["logs", "attach"]) expect(summary(await cli(verb, id))).toEqual(whole);
  });

  test("exec with the id of a detached execution says how to get its output", async () => {
    await cli("exec", "-d", "--id", "away", "echo", "once");
    const repeat = await cli("exec", "--id", "away", "echo", "once");
    expect(repeat).toEqual({ code: 125, stdout: "", stderr: expect.stringContaining("guestwire attach away") });
  });

  test("a child that works through the program's output is waited for", async () => {
    const script = 'exec > >(while read -r l; do echo "$(date +%T) $l"; done); seq 2000';
    const { code, stdout, stderr } = await cli("exec", "bash", "-c", script);
    expect([code, stdout.split("\n").length - 1, stderr]).toEqual([0, 2000, ""]);
  });

  test("a filter that a daemon keeps from finishing is pointed out, to a script too", async ({ expect }) => {
    const script = "exec > >(sort); until [ -e sorted ]; do sleep 0.05; done & echo held";
    const { code, stderr } = await cli("exec", "--id", "sorter", "bash", "-c", script);
    expect([code, stderr]).toEqual([0, expect.stringMatching(/holding output back.*logs sorter --cursor 0\n$/)]);
    writeFileSync(join(agent.workspace, "sorted"), "");
    await expect.poll(async () => (await cli("logs", "sorter")).stdout).toBe("held\n");
  });

  test("a shell string whose lines end with CR alone is refused", async () => {
    const result = await cli("exec", "--shell", "#!/bin/sh\recho a\r");
    expect(result).toMatchObject({ code: 125, stderr: expect.stringContaining("CR alone") });
  });

  test("what a daemon prints later is in the log", async ({ expect }) => {
    const script = "(until [ -e later ]; do sleep 0.05; done; echo later; sleep 300) & echo up";
    expect(await cli("exec", "--id", "daemon", "sh", "-c", script)).toEqual({ code: 0, stdout: "up\n", stderr: "" });
    writeFileSync(join(agent.workspace, "later"), "");
    await expect.poll(() => cli("logs", "daemon")).toEqual({ code: 0, stdout: "up\nlater\n", stderr: "" });
    expect((await cli("inspect", "daemon")).stdout).toMatch(/^output +9 bytes, left open/m);
  });

  test("a child that prints for ever holds up neither exec nor logs", async () => {
    const script = "while :; do echo tick; sleep 0.05; done & echo up";
    expect(await cli("exec", "--id", "ticker", "sh", "-c", script)).toMatchObject({ code: 0, stderr: "" });
    const { code, stdout } = await cli("logs", "ticker", "--json");
    expect([code, JSON.parse(stdout.trimEnd().split("\n").at(-1)).stream]).toEqual([0, "end"]);
    await cli("cancel", "ticker");
  });
});

test("after the agent was killed, no verb takes the output for empty or whole", async ({ onTestFinished }) => {
  const args = ["--state-dir", join(agent.dir, "state")];
  let own = await startAgent({ args });
  onTestFinished(() => own.stop());
  const ask = (...words) => runCli(words, { env: { GUESTWIRE_TARGET: own.target } });
  await ask("exec", "-d", "--id", "job", "sh", "-c", "seq 1000; sleep 300");
  await expect.poll(async () => (await ask("logs", "job")).stdout.length).toBe(3893);
  await own.kill("SIGKILL");
  own = await startAgent({ args, dir: own.dir });
  for (const words of [["logs"], ["logs", "--follow"], ["attach"], ["wait"]])
    expect(await ask(...words, "job")).toMatchObject({ code: 125, stderr: expect.stringMatching(/agent died/) });
  const [first] = (await ask("logs", "job", "--json")).stdout.split("\n");
  expect(JSON.parse(first)).toMatchObject({ stream: "gap", sizeUnknown: true });
  expect((await ask("inspect", "job")).stdout).toMatch(/^output +unknown/m);
});
