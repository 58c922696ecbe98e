// These tests kill the serving process just before or after one of its own system calls, where a kill can do the most
// harm.
import { createHash, randomBytes } from "node:crypto";
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { connect } from "@guestwire/client";
import { agentForTest, folderForTest } from "@guestwire/testing/scoped";
import { expect, onTestFinished, test } from "vitest";

const DEATHS = Number(process.env.FUZZ_RUNS ?? 60);
const text = (bytes) => Buffer.from(bytes).toString();
const digest = (bytes) => createHash("sha256").update(Buffer.from(bytes)).digest("hex");
const whole = async (stream) => Buffer.from(await new Response(stream).arrayBuffer());
const lines = (from, to) => Array.from({ length: to - from + 1 }, (_, i) => `${from + i}\n`).join("");

const JOBS = {
  async once(vm, name, { workspace }) {
    const result = await vm.execShell(`echo x >> ${name}; echo out; echo err >&2; exit 7`, { login: false });
    expect([text(result.stdout), text(result.stderr), result.exit.code]).toEqual(["out\n", "err\n", 7]);
    expect(readFileSync(join(workspace, name), "utf8")).toBe("x\n");
    // Release the execution, so that a later job reuses its slot and its pages in the shared memory.
    await vm.executions.release(result.record.id);
  },
  async script(vm) {
    expect((await vm.execScript("kill -40 $$")).exit).toMatchObject({ kind: "signaled", signalNumber: 40 });
  },
  async missing(vm) {
    await expect(vm.exec({ command: "missing" })).rejects.toMatchObject({ detail: { errno: "ENOENT" } });
  },
  async wholeInput(vm) {
    const stdin = randomBytes(300_000);
    expect(digest((await vm.exec({ command: "cat", stdin })).stdout)).toBe(digest(stdin));
  },
  async streamed(vm) {
    const stdin = randomBytes(700_000);
    const child = await vm.spawn({ command: "tee", args: ["/dev/stderr"], stdin });
    const copies = await Promise.all([whole(child.stdout), whole(child.stderr)]);
    expect([...copies.map(digest), (await child.exit).code]).toEqual([digest(stdin), digest(stdin), 0]);
  },
  async truncated(vm) {
    const options = { login: false, maxOutputBytes: 2000, onOverflow: "truncate" };
    const { stdout, stderr, record } = await vm.execShell("seq 50000; seq 40000 >&2", options);
    for (const [kept, all] of [
      [text(stdout), lines(1, 50_000)],
      [text(stderr), lines(1, 40_000)],
    ])
      expect([kept.slice(0, 500), kept.slice(-500)]).toEqual([all.slice(0, 500), all.slice(-500)]);
    expect(record.outputBytes).toBe(lines(1, 50_000).length + lines(1, 40_000).length);
    await vm.executions.release(record.id);
  },
  async oneByteTooMany(vm) {
    const error = await vm.exec({ command: "printf", args: ["12345"], maxOutputBytes: 4 }).catch((each) => each);
    expect(error.detail.result.record).toMatchObject({ cause: "output_limit", outputBytes: 5 });
  },
  async terminal(vm) {
    const term = await vm.terminal({ command: "sh", args: ["-c", "stty -echo -opost; echo ready; head -n 20"] });
    let seen = "";
    for await (const bytes of term) {
      seen += text(bytes);
      const count = seen.split("\n").length - 1;
      if (seen.endsWith("\n") && count <= 1) for (let line = 1; line <= 20; line++) await term.write(`${line}\n`);
    }
    expect(seen).toBe(`ready\n${lines(1, 20)}`);
  },
  async cancelled(vm) {
    const child = await vm.spawn({ command: "sleep", args: ["600"] });
    expect(await child.cancel()).toMatchObject({ status: "cancelled", exit: { signal: "SIGTERM" } });
  },
  async stoppedOnce(vm) {
    const slow = '$| = 1; $SIG{TERM} = sub { $n++ }; print "ready"; 1 until sysread(STDIN, $_, 1); print $n';
    const child = await vm.spawn({ command: "perl", args: ["-e", slow], killGraceMs: 600_000 });
    const reader = child.stdout.getReader();
    await reader.read();
    await vm.executions.cancel(child.id, { wait: false });
    await new Blob(["x"]).stream().pipeTo(child.stdin);
    expect(text((await reader.read()).value)).toBe("1");
    expect(await child.result).toMatchObject({ status: "cancelled", exit: { code: 0 } });
  },
  async signalledOnce(vm) {
    // The kernel never merges real-time signals, so one that was sent twice would be counted twice.
    const counter = '$| = 1; $SIG{RTMIN} = sub { $n++ }; print "ready"; 1 until sysread(STDIN, $_, 1); print $n';
    const child = await vm.spawn({ command: "perl", args: ["-e", counter], env: { PERL_SIGNALS: "unsafe" } });
    const reader = child.stdout.getReader();
    await reader.read();
    for (let count = 0; count < 3; count++) await child.kill(34);
    await new Blob(["x"]).stream().pipeTo(child.stdin);
    expect(text((await reader.read()).value)).toBe("3");
    await child.result;
  },
  async daemon(vm) {
    const { record } = await vm.execShell("setsid sleep 600 &", { login: false });
    expect(record).toMatchObject({ status: "exited", hasSurvivors: true, outputLeftOpen: true });
    expect(await vm.executions.cancel(record.id)).toMatchObject({ hasSurvivors: false, killed: [{ name: "sleep" }] });
  },
};

test(`nothing is lost, doubled or left behind through ${DEATHS} deaths`, { timeout: 2000 * DEATHS }, async () => {
  const folder = folderForTest();
  const [armed, scripts] = [join(folder, "armed"), folderForTest()];
  const agent = await agentForTest({
    args: ["--memory-dir", scripts],
    env: {
      NODE_OPTIONS: `--require ${join(import.meta.dirname, "../../test/die-at-a-step.cjs")}`,
      DIE_IF_EXISTS: armed,
      DIE_SEED: process.env.FUZZ_SEED ?? "1",
    },
  });
  const vm = await connect(agent.target);
  onTestFinished(() => vm.close());
  const keeperDescriptors = () => readdirSync(`/proc/${agent.keeperPid}/fd`).length;
  const before = keeperDescriptors();
  const deaths = () => agent.log.filter((line) => line.includes("serving-process-ended")).length;

  writeFileSync(armed, "");
  await agent.crash();
  const jobs = Object.entries(JOBS);
  let next = 0;
  const work = async () => {
    while (deaths() < DEATHS || next < jobs.length) {
      const [kind, job] = jobs[next % jobs.length];
      await job(vm, `${kind}-${next++}`, agent).catch((cause) => {
        throw new Error(`the job "${kind}" failed after ${deaths()} deaths`, { cause });
      });
    }
  };
  await Promise.all([work(), work(), work()]);
  rmSync(armed);

  expect(agent.log.filter((line) => !/"event":"ready"|"signal":9/.test(line))).toEqual([]);
  expect(await vm.executions.list({ statuses: ["starting", "running", "cancelling"] })).toEqual([]);
  expect(readdirSync(scripts)).toEqual([]);
  await expect.poll(keeperDescriptors).toBe(before);
});
