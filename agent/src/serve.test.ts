import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { connect } from "@guestwire/client";
import { builtFile } from "@guestwire/linux";
import { VERSION } from "@guestwire/protocol";
import { startCommand } from "@guestwire/testing";
import { agentForTest, folderForTest, isRunning } from "@guestwire/testing/scoped";
import { expect, onTestFinished, test } from "vitest";

const AGENT = [process.execPath, "--", builtFile("guestwire-agent.cjs")];
const runAgent = (...args) => startCommand([...AGENT, ...args]).result;
const text = (bytes) => Buffer.from(bytes).toString();

async function client(target, options) {
  const vm = await connect(target, { waitMs: 0, ...options });
  onTestFinished(() => vm.close());
  return vm;
}

test("SIGTERM stops executions and all that they left, tells their callers, and exits 0", async () => {
  const agent = await agentForTest();
  const vm = await client(agent.target);
  const untraceable = await vm.execShell("env -i setsid sh -c 'sleep 600 >/dev/null 2>&1 & echo $!'", { login: false });
  const child = await vm.spawn({ command: "sleep", args: ["600"] });
  await agent.kill("SIGTERM");
  expect(await child.result).toMatchObject({ status: "cancelled", cause: "shutdown" });
  expect([child.pid, Number(text(untraceable.stdout))].map(isRunning)).toEqual([false, false]);
  expect([agent.process.exitCode, existsSync(agent.socketPath)]).toEqual([0, false]);
  expect(agent.log.map((line) => JSON.parse(line).event)).toEqual(["ready", "stopping"]);
});

test("the agent's socket is private, a stale one is replaced, and a live one is not", async () => {
  const first = await agentForTest();
  expect(statSync(first.socketPath).mode & 0o777).toBe(0o600);
  expect(await runAgent("--listen", first.target)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("EADDRINUSE"),
  });
  await client(first.target);
  await first.kill("SIGKILL");
  await client((await agentForTest({ dir: first.dir })).target);
});

test.each([
  [["--listen", "tcp:127.0.0.1:0"], "needs a token"],
  [["--listen", "tcp:4747"], "give a host and a port"],
  [["--listen", `unix:/${"x".repeat(200)}`], "107 bytes at most"],
  [["--listen", "stdio:", "--user", "no-such-user"], 'no user "no-such-user"'],
  [["--listen", "stdio:", "--env-file", "/no/such/file"], "/no/such/file"],
  [["--relay", "unix:/no/such/socket"], "cannot reach an agent"],
])("%j is refused with its cause", async (args, cause) => {
  expect(await runAgent(...args)).toMatchObject({ code: 2, stderr: expect.stringContaining(cause) });
});

test("a token is needed on every listener, and TCP can use TLS", async () => {
  const [cert, key] = ["cert.pem", "key.pem"].map((name) => join(folderForTest(), name));
  const request =
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=agent -addext subjectAltName=IP:127.0.0.1";
  execFileSync("openssl", [...request.split(" "), "-out", cert, "-keyout", key], { stdio: "ignore" });
  const savedOnWindows = (path) => {
    writeFileSync(`${path}.txt`, `\uFEFF${readFileSync(path, "utf8").trim().replaceAll("\n", "\r\n")}`);
    return `${path}.txt`;
  };
  const agent = await agentForTest({
    args: ["--listen", "tcp:127.0.0.1:0", "--tls-cert", savedOnWindows(cert), "--tls-key", savedOnWindows(key)],
    env: { GUESTWIRE_AGENT_TOKEN: "s3cret" },
  });
  const url = agent.addresses[1].replace("tcp:", "https://");
  const ca = readFileSync(cert);
  for (const target of [url, agent.target]) {
    for (const token of [undefined, "s3cre", "s3cret2"])
      await expect(client(target, { ca, token })).rejects.toMatchObject({ code: "UNAUTHENTICATED" });
    const { stdout } = await (await client(target, { ca, token: "s3cret" })).exec({ command: "env" });
    expect(text(stdout).match(/^\w+/gm).sort()).toEqual([
      "GUESTWIRE_EXECUTION",
      "HOME",
      "LANG",
      "LOGNAME",
      "PATH",
      "SHELL",
      "USER",
    ]);
  }
  const curl = [
    "curl",
    "-sS",
    "--http1.1",
    "--cacert",
    cert,
    "--oauth2-bearer",
    "s3cret",
    "--json",
    "{}",
    `${url}/guestwire.v1.SystemService/Info`,
  ];
  expect(JSON.parse((await startCommand(curl).result).stdout).version).toBe(VERSION);
  expect(agent.log.join()).not.toContain("s3cret");
});

test("--disable exec is left out of Info, and answered with a hint", async () => {
  const vm = await client((await agentForTest({ args: ["--disable", "exec"] })).target);
  expect(vm.info.capabilities.filter((name) => ["exec", "terminal", "records"].includes(name))).toEqual([]);
  for (const call of [
    () => vm.exec({ command: "true" }),
    () => vm.spawn({ command: "true" }),
    () => vm.executions.list(),
  ]) {
    await expect(call()).rejects.toMatchObject({
      code: "DISABLED",
      message: expect.stringContaining("--disable exec"),
    });
  }
});

test("--env-file and --max-timeout-ms apply to every start", async () => {
  const file = join(folderForTest(), "env");
  writeFileSync(file, 'export A="from file"\r\nB=lower\r\n');
  const vm = await client((await agentForTest({ args: ["--env-file", file] })).target);
  expect(text((await vm.exec({ command: "printenv", args: ["A", "B"], env: { B: "" } })).stdout)).toBe("from file\n\n");
  const bounded = await client((await agentForTest({ args: ["--max-timeout-ms", "1000"] })).target);
  await bounded
    .spawn({ id: "endless", command: "sleep", args: ["600"], detached: true })
    .catch((error) => expect(error.code).toBe("TIMED_OUT"));
  expect((await bounded.executions.wait("endless")).status).toBe("timed_out");
});

test("an execution started through --relay outlives the pipe", async () => {
  const agent = await agentForTest();
  const target = `command:'${AGENT.join("' '")}' --relay '${agent.target}'`;
  const first = await client(target);
  const { id } = await first.spawn({ command: "sleep", args: ["600"], detached: true });
  await first.close();
  expect((await (await client(target)).executions.get(id)).status).toBe("running");
});

test("an agent on stdio stops everything when its input ends", async () => {
  const vm = await client(`command:'${AGENT.join("' '")}' --listen stdio: --workspace '${folderForTest()}'`);
  expect(vm.info.capabilities).not.toContain("resume");
  await expect(vm.spawn({ command: "true", detached: true })).rejects.toMatchObject({ code: "UNSUPPORTED" });
  const { pid } = await vm.spawn({ command: "sleep", args: ["600"] });
  await vm.close();
  await expect.poll(() => isRunning(pid)).toBe(false);
});

test("the agent tells systemd when it is ready", async () => {
  const path = join(folderForTest(), "notify");
  const script =
    '$| = 1; socket S, AF_UNIX, SOCK_DGRAM, 0; bind S, sockaddr_un($ARGV[0]) or die; print "bound "; recv S, $m, 99, 0; print $m';
  const listener = startCommand(["perl", "-MSocket", "-e", script, path]);
  await once(listener.process.stdout, "data");
  await agentForTest({ env: { NOTIFY_SOCKET: path } });
  expect((await listener.result).stdout).toBe("bound READY=1");
});

test("--version is the package's", async () => {
  const { version } = JSON.parse(readFileSync(builtFile("../package.json"), "utf8"));
  expect((await runAgent("--version")).stdout).toBe(`${version}\n`);
});
