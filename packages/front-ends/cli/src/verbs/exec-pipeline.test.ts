import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { connect, type VM } from "@guestwire/client";
import { startRelay } from "@guestwire/conformance/relay";
import {
  CLI_COMMAND,
  runCliInShell,
  signalPid,
  startAgent,
  startCli,
  startCommand,
  type TestAgent,
} from "@guestwire/testing";
import { afterAll, beforeAll, describe, expect, test } from "vitest";

let agent: TestAgent;
let vm: VM;
beforeAll(async () => {
  agent = await startAgent();
  vm = await connect(agent.target);
});
afterAll(async () => {
  await vm.close();
  await agent.stop();
});

const env = () => ({ GUESTWIRE_TARGET: agent.target });
const start = (script, flags = [], input?) => startCli(["exec", ...flags, "sh", "-c", script], { env: env(), input });
const shell = (line) => runCliInShell(line, { env: env() });
const hash = (bytes) => createHash("sha256").update(bytes).digest("hex");
const awaitFile = (name) => `until [ -e ${name} ]; do sleep 0.05; done`;
const createFile = (name) => writeFileSync(join(agent.workspace, name), "");
const printed = ({ expect }, cli, text) => expect.poll(() => cli.stdout).toBe(text);
const record = (id) => vm.executions.get(id).catch(() => undefined);

describe.concurrent("output", () => {
  test("the streams stay apart, or are merged in order", async () => {
    const script = "echo 1; echo 2 >&2; echo 3";
    expect(await start(script).result).toEqual({ code: 0, stdout: "1\n3\n", stderr: "2\n" });
    expect(await start(script, ["--merge-stderr"]).result).toEqual({ code: 0, stdout: "1\n2\n3\n", stderr: "" });
  });

  test("a slow reader gets the tail", async () => {
    const cli = start("seq 1 200000; printf END");
    cli.process.stdout.on("data", () => setTimeout(20, cli.process.stdout.pause()).then((stream) => stream.resume()));
    const { code, stdout } = await cli.result;
    expect([code, stdout.length, stdout.slice(-10)]).toEqual([0, 1_288_898, "200000\nEND"]);
  });

  test("a stalled reader blocks the program, and a signal still ends both", async ({ expect }) => {
    const cli = start("exec cat /dev/zero", ["--id", "stalled"]);
    cli.process.stdout.pause();
    const written = async () => (await record("stalled"))?.outputBytes ?? 0;
    await expect.poll(written).toBeGreaterThan(vm.info.limits.windowBytes / 2);
    await expect.poll(async () => (await written()) === (await setTimeout(300).then(written))).toBe(true);
    expect(await written()).toBeLessThan(8 * vm.info.limits.windowBytes);
    cli.process.kill("SIGTERM");
    expect(await once(cli.process, "exit")).toEqual([null, "SIGTERM"]);
    expect((await vm.executions.wait("stalled")).exit).toMatchObject({ signal: "SIGTERM" });
  });

  test.each([
    ["dies of SIGPIPE", "pipe-default", "exec yes", "exited"],
    ["ignores SIGPIPE", "pipe-ignored", 'trap "" PIPE; exec yes', "cancelled"],
  ])("a reader that leaves quietly ends a program that %s", async (_, id, script, status) => {
    const result = await shell(`{ guestwire exec --id ${id} sh -c '${script}'; echo $? >&2; } | head -n 1`);
    expect(result).toEqual({ code: 0, stdout: "y\n", stderr: "141\n" });
    expect((await vm.executions.wait(id)).status).toBe(status);
  });

  test("a full disk is an error, and stops the program", async () => {
    const result = await shell("guestwire exec --id full yes > /dev/full");
    expect(result).toMatchObject({ code: 125, stderr: expect.stringMatching(/cannot write to stdout: ENOSPC/) });
    expect((await vm.executions.wait("full")).status).toBe("cancelled");
  });

  test("a child that holds the pipe neither delays the exit nor dies of it", async ({ expect }) => {
    const result = await start(`(${awaitFile("go")}; echo log; : > alive) & echo up`).result;
    expect(result).toEqual({ code: 0, stdout: "up\n", stderr: "" });
    createFile("go");
    await expect.poll(() => existsSync(join(agent.workspace, "alive"))).toBe(true);
  });
});

describe.concurrent("input", () => {
  test("without -i, stdin is left for the next reader", async () => {
    expect((await shell("echo kept | { guestwire exec cat; echo next; cat; }")).stdout).toBe("next\nkept\n");
  });

  test("a prompt shows before its answer, and a stdin that never ends holds nothing up", async (context) => {
    const cli = start('printf "name? "; read n; echo "hi $n"', ["-i"]);
    await printed(context, cli, "name? ");
    cli.process.stdin.write("bo\n");
    expect(await cli.result).toEqual({ code: 0, stdout: "name? hi bo\n", stderr: "" });
  });

  test("64 MiB pass through cat while the reader pauses", async () => {
    const input = randomBytes(64 << 20);
    const cli = start("cat", ["-i"], input);
    await setTimeout(1000, cli.process.stdout.pause());
    cli.process.stdout.resume();
    expect((await cli.result).code).toBe(0);
    expect(hash(cli.stdoutBytes)).toBe(hash(input));
  });

  test("a program may stop reading", async () => {
    expect(await shell("yes | guestwire exec -i sh -c 'head -c 1; exit 3'")).toEqual({
      code: 3,
      stdout: "y",
      stderr: "",
    });
  });

  test("a stdin that cannot be read is not taken for an empty one", async () => {
    const result = await shell("guestwire exec -i wc -c 0> /dev/null");
    expect(result).toEqual({ code: 125, stdout: "", stderr: expect.stringMatching(/cannot read stdin: EBADF/) });
  });
});

describe.concurrent("endings", () => {
  test.for(["INT", "TERM", "HUP"])("SIG%s reaches the process group", async (name, context) => {
    const cli = start(`trap "echo bye; exit 5" ${name}; sh -c 'echo ready; exec sleep 300'`);
    await printed(context, cli, "ready\n");
    cli.process.kill(`SIG${name}`);
    expect(await cli.result).toMatchObject({ code: 5, stdout: "ready\nbye\n" });
  });

  test("Ctrl-C ends a shell's loop", async ({ expect }) => {
    const loop = 'for i in 1 2; do "$@" exec -- sh -c "echo round $i; exec sleep 300"; done';
    const bash = startCommand(["bash", "-c", loop, "bash", ...CLI_COMMAND], { env: env() });
    await expect.poll(() => bash.stdout).toBe("round 1\n");
    const { pid } = bash.process;
    const cliPid = readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8");
    // A terminal sends Ctrl-C's SIGINT to both the shell and the CLI.
    bash.process.kill("SIGINT");
    signalPid(cliPid, "SIGINT");
    expect([(await bash.result).stdout, bash.process.signalCode]).toEqual(["round 1\n", "SIGINT"]);
  });

  test("a cancelled program that exits with 0 is no success", async (context) => {
    const cli = start('trap "exit 0" TERM; echo ready; while :; do sleep 1; done', ["--id", "cancelled"]);
    await printed(context, cli, "ready\n");
    await vm.executions.cancel("cancelled", { killGraceMs: 60_000 });
    expect(await cli.result).toMatchObject({ code: 125, stderr: expect.stringMatching(/cancelled \(code 0\)/) });
  });

  test("a cut connection is announced and resumed", async (context) => {
    const relay = await startRelay(agent.target);
    context.onTestFinished(() => relay.close());
    const cli = start(`echo a; ${awaitFile("resumed")}; echo b; exit 6`, ["--target", relay.target]);
    await printed(context, cli, "a\n");
    relay.refusing = true;
    relay.cut();
    await context.expect.poll(() => cli.stderr).toMatch(/^guestwire: reconnecting: /);
    createFile("resumed");
    relay.refusing = false;
    expect(await cli.result).toEqual({ code: 6, stdout: "a\nb\n", stderr: expect.stringMatching(/reconnected\n$/) });
  });

  test("the death of the agent's serving process is only a reconnect", async (context) => {
    const own = await startAgent();
    context.onTestFinished(() => own.stop());
    const cli = start("cat; exit 6", ["--target", own.target, "-i"]);
    cli.process.stdin.write("a\n");
    await printed(context, cli, "a\n");
    await own.crash();
    cli.process.stdin.end("b\n");
    const stderr = expect.stringMatching(/^(guestwire: reconnect.*\n)*$/);
    expect(await cli.result).toEqual({ code: 6, stdout: "a\nb\n", stderr });
  });

  test("a repeat takes the place of a CLI that was killed, and doubles no input", async (context) => {
    const first = start("cat; exit 2", ["--id", "repeated", "-i"]);
    first.process.stdin.write("one\n");
    await printed(context, first, "one\n");
    first.process.kill("SIGKILL");
    const again = start("cat; exit 2", ["--id", "repeated", "-i"], "one\ntwo\n");
    expect(await again.result).toEqual({ code: 2, stdout: "one\ntwo\n", stderr: "" });
  });

  test("a connection that never comes back is 125", async (context) => {
    const relay = await startRelay(agent.target);
    const cli = start("echo a; sleep 300", ["--target", relay.target, "--reconnect", "200ms"]);
    await printed(context, cli, "a\n");
    await relay.close();
    expect(await cli.result).toMatchObject({ code: 125, stdout: "a\n" });
  });

  test("a signal that the agent never takes ends the CLI all the same", async (context) => {
    const relay = await startRelay(agent.target);
    context.onTestFinished(() => relay.close());
    const cli = start("echo a; sleep 300", ["--target", relay.target]);
    await printed(context, cli, "a\n");
    relay.silence();
    cli.process.kill("SIGINT");
    expect(await cli.result).toMatchObject({ code: 125, stderr: expect.stringMatching(/did not take SIGINT/) });
  });
});
