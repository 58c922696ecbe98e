import { readFileSync } from "node:fs";
import { agentForTest, isRunning } from "@guestwire/testing/scoped";
import { createVM } from "@guestwire/vm";
import { expect, onTestFinished, test } from "vitest";
import { startServer } from "../fixtures/server.ts";

async function start(args = []) {
  const agent = await agentForTest();
  const server = await startServer(["--target", agent.target, ...args]);
  onTestFinished(() => server.close());
  return { agent, server };
}

test("a loop of 64 s loses nothing to the client's limit of 60", async () => {
  const { server } = await start();
  const messages = [];
  const command = "for n in $(seq 64); do echo $n; sleep 1; done";
  const first = await server.call("env_exec", { command }, { onprogress: ({ message }) => messages.push(message) });
  expect(first).toMatchObject({ isError: false, status: "running", output: expect.stringMatching(/^1\n2\n/) });
  expect(messages.at(-1)).toMatch(/^\d+$/);
  const rest = await server.call("env_wait", { id: first.id, cursor: first.cursor });
  expect(rest).toMatchObject({ exit_code: 0, done: true });
  expect(first.output + rest.output).toBe(Array.from({ length: 64 }, (_, n) => `${n + 1}\n`).join(""));
});

test.each([
  ["lines", "yes 'a line of a long log'"],
  ["one line", "tr '\\0' x < /dev/zero"],
  ["redraws", "yes \"$(printf '\\033[A\\033[Kstill going')\""],
  ["binary data", "cat /dev/urandom"],
])("a gigabyte of %s is answered in time, in bounded memory", async (_kind, source) => {
  const { server } = await start(["--answer-within", "10s"]);
  const command = `${source} | head -c 1073741824; printf '\\0\\nend\\n'`;
  let answer = await server.call("env_exec", { command });
  const { id } = answer;
  while (!answer.done) {
    expect(answer.isError).toBe(false);
    answer = await server.call("env_wait", { id, cursor: answer.cursor });
  }
  expect(answer).toMatchObject({ exit_code: 0, output: expect.stringMatching(/end\n$/) });
  const peakKiB = Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${server.pid}/status`, "utf8"))[1]);
  expect(peakKiB).toBeLessThan(400 * 1024);
});

test("a guest that freezes still leaves the model an id, and the command survives its host", async () => {
  const { agent, server } = await start(["--answer-within", "5s"]);
  let frozen;
  const freezing = new Promise((resolve) => {
    frozen = resolve;
  });
  const onprogress = ({ message }) => /^\d+$/.test(message) && frozen();
  const answering = server.call("env_exec", { command: "echo $$; exec sleep 600" }, { onprogress });
  await freezing;
  process.kill(agent.pid, "SIGSTOP");
  let running;
  try {
    running = await answering;
    expect(running).toMatchObject({ isError: false, status: "running" });
    expect((await server.call("env_read_file", { path: "any" })).text).toContain("the guest did not answer in 5 s");
  } finally {
    process.kill(agent.pid, "SIGCONT");
  }
  await server.close();
  const next = await startServer(["--target", agent.target]);
  onTestFinished(() => next.close());
  expect((await next.call("env_ps", {})).commands).toMatchObject([{ id: running.id, status: "running" }]);
  await next.call("env_stop", { id: running.id });
  expect(isRunning(Number(running.output))).toBe(false);
});

test("a command that a guest's kernel kills for lack of memory says so", async () => {
  const vm = await createVM({ memoryBytes: 400 * 2 ** 20 });
  onTestFinished(() => vm.dispose());
  const server = await startServer(["--target", vm.target]);
  onTestFinished(() => server.close());
  const { id } = await server.call("env_start", { command: "tail -n 1 </dev/zero" });
  let answer = await server.call("env_wait", { id });
  while (answer.status === "running") answer = await server.call("env_wait", { id });
  expect(answer).toMatchObject({ exit_code: 137, out_of_memory: true, text: expect.stringContaining("out of memory") });
});
