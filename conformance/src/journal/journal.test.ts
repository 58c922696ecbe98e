import { startAgent, type TestAgent } from "@guestwire/testing";
import { afterAll, beforeAll, expect, test } from "vitest";
import { begin, EXEC, endOf, execBytes, opening } from "../cases/support/frames.ts";
import { RawCaller } from "../frames/caller.ts";
import { formatSummary, runConformance } from "../index.ts";
import { Trace } from "./trace.ts";

const token = "s3cr3t-0123456789-abcdefghij";
let agent: TestAgent;
beforeAll(async () => {
  agent = await startAgent({ env: { GUESTWIRE_AGENT_TOKEN: token } });
});
afterAll(() => agent.stop());

async function judge(run, options = {}) {
  const cases = [{ name: "a/case", rules: ["5.1", "4.2"], run }];
  const report = await runConformance({ backend: { target: agent.target, token }, cases, ...options });
  return { ...report.results[0], text: formatSummary(report) };
}

test.for(["connect", "frames"])(
  "a failure quotes its rules, and the call that gave the wrong value (%s)",
  async (protocol) => {
    const run = async (t) => {
      const first = await t.exec(t.sh("printf first; exit 3"));
      await t.exec(t.sh("printf second"));
      t.bytes("stdout", first.stdout, "other");
    };
    const { evidence, ruleTexts, text } = await judge(run, {
      backend: { target: agent.target, token, wire: { protocol } },
    });
    expect(evidence.request).toMatch(/^Exec \{command: "\/bin\/sh", args: \["-c", ".*printf first; exit 3"\], cwd: /);
    expect(evidence.answer).toContain('stdout: "first"');
    expect(evidence.record).toMatch(/status: STATUS_EXITED, exit: \{code: 3\}.*created_at: 20\d\d-/);
    expect(ruleTexts["5.1"]).toMatch(/0 to 255/);
    expect(ruleTexts["4.2"]).toMatch(/\n.*\.$/s);
    expect(text).toContain(`  request: ${evidence.request}\n`);
    expect(text).toContain(`| 5.1  ${ruleTexts["5.1"].split("\n")[0]}`);
  },
);

test("a wait that runs out says what was last seen, and how the execution was started", async () => {
  const polled = await judge(async (t) => {
    const { id } = await t.spawn(t.sh("sleep 600"));
    await t.until("the end", async () => (await t.process.get({ id })).record.exit, 1);
  });
  expect(polled.failure.actual).toMatch(/the last answer, to Get, was .*STATUS_RUNNING/);
  expect(polled.evidence).toMatchObject({
    start: expect.stringMatching(/^Stream .*sleep 600/),
    request: expect.stringMatching(/^Get /),
  });
  const awaited = await judge(async (t) => {
    const running = await t.spawn(t.sh("echo hello; sleep 600"));
    await running.readUntil("hello");
    await t.run("echo looking");
    await t.within("the end", running.finish(), 1);
  });
  expect(awaited.failure.actual).toMatch(/Stream last sent \{output: .*data: "hello\\n"/);
  expect(awaited.evidence).toMatchObject({
    request: expect.stringContaining("echo hello"),
    record: expect.stringContaining("STATUS_RUNNING"),
  });
});

test("an error is shown with its request", async () => {
  const { evidence } = await judge((t) => t.rejects("Get", t.process.get({ id: "never-used" }), "EXPIRED"));
  expect(evidence).toEqual({
    request: 'Get {id: "never-used"}',
    answer: expect.stringMatching(/^the error \{code: "NOT_FOUND"/),
  });
});

test("frames that a case writes itself are followed", async () => {
  const run = async (t) => {
    const caller = await (await RawCaller.dial(t.target, t.journal)).offer();
    t.defer(() => caller.close());
    t.like("the END", await endOf(t, await begin(t, caller, opening(t, EXEC), execBytes(t, "exit 4"))), { status: 1 });
  };
  const { evidence, trace } = await judge(run, { trace: true });
  expect(evidence).toMatchObject({
    request: expect.stringMatching(/^Exec \(frames, call 1\).*exit 4/),
    record: expect.stringContaining("{code: 4}"),
  });
  expect(trace.join("\n")).toMatch(/< GREETING.*> OPEN for call 1 \{.*authorization: \(hidden\)/s);
});

test("a tool without the protocol shows the command and its last output", async () => {
  const run = async (t) => {
    const running = await t.spawn(t.sh("echo hello; sleep 600"));
    await running.readUntil("hello");
    await t.within("the end", running.finish(), 1);
  };
  const { failure, evidence } = await judge(run, { backend: { via: "env" } });
  expect(failure.actual).toContain('spawn last sent {stream: "stdout", data: "hello\\n"}');
  expect(evidence.request).toContain("echo hello");
});

test("a result is bounded, holds no part of the token, and cannot drive a terminal", async () => {
  const run = async (t) => {
    const script = `printf '%0105d%s' 0 "$1"; cat`;
    const { stdout } = await t.exec({
      ...t.sh(script, token, ...Array(500).fill("x".repeat(500))),
      stdin: Buffer.alloc(500_000, 0x9b),
    });
    t.bytes(`\x1b[2J\nProfile reached: full/1\u202e ${token}`, stdout, "");
  };
  const result = await judge(run, { trace: true });
  const { text, ruleTexts, ...rest } = result;
  expect(JSON.stringify(result)).not.toContain(token.slice(0, 8));
  expect(JSON.stringify(rest).length).toBeLessThan(40_000);
  expect(text).not.toMatch(/(?!\n)[\p{Cc}\u202e]|^ *Profile reached: full/mu);
  expect(result.failure.actual).toContain("0(hidden)");
});

test("a long trace keeps both of its ends", () => {
  const trace = new Trace();
  for (let line = 1; line <= 30_001; line++) trace.add(`line ${line}`);
  const lines = trace.lines().map((line) => line.replace(/.* ms {2}/, ""));
  expect([lines.length, lines[0], ...lines.slice(4999, 5002), lines.at(-1)]).toEqual([
    10_001,
    "line 1",
    "line 5000",
    "… 20001 lines are left out",
    "line 25002",
    "line 30001",
  ]);
});
