import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer, connect as dialSocket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { promisify } from "node:util";
import { builtFile } from "@guestwire/linux";
import { signalPid } from "@guestwire/testing";
import { agentForTest, isRunning } from "@guestwire/testing/scoped";
import { build } from "esbuild";
import { afterAll, expect, onTestFinished, test, vi } from "vitest";
import { open, sh, sharedAgent, utf8 } from "../../fixtures/guest.ts";
import { connect } from "../index.ts";

const run = promisify(execFile);
const agent = sharedAgent();
const dir = mkdtempSync(join(tmpdir(), "guestwire-connect-"));
afterAll(() => rmSync(dir, { recursive: true, force: true }));
const agentCommand = `'${process.execPath}' '${builtFile("guestwire-agent.cjs")}'`;
const token = "a-token-that-is-long-enough";
writeFileSync(join(dir, "token"), token, { mode: 0o600 });
const tcpArgs = ["--listen", "tcp:127.0.0.1:0", "--token-file", join(dir, "token")];
const portOf = ({ addresses }) =>
  addresses
    .find((address) => address.startsWith("tcp:"))
    .split(":")
    .at(-1);
const echo = async (vm) => utf8((await vm.exec({ command: "echo", args: ["hi"] })).stdout);

test("local: runs in the current directory, and close ends the agent with all that it runs", async () => {
  const vm = await connect("local:");
  const [cwd, agentPid] = utf8((await vm.exec(sh("pwd; echo $PPID"))).stdout).split("\n");
  const child = await vm.spawn({ command: "sleep", args: ["60"] });
  await vm.close();
  expect([cwd, isRunning(Number(agentPid)), isRunning(child.pid)]).toEqual([process.cwd(), false, false]);
});

test("a private agent that dies is not replaced by another", async () => {
  const vm = await open(`command:${agentCommand} --listen stdio: --workspace '${dir}'`);
  await expect(vm.exec(sh("kill -KILL $PPID"))).rejects.toMatchObject({
    code: "UNAVAILABLE",
    detail: { started: "unknown" },
  });
  await expect(echo(vm)).rejects.toMatchObject({ message: expect.stringContaining("private agent is gone") });
});

test("a relay command that dies is run again, and the stream resumes", async () => {
  const vm = await open(`command:echo $$ > '${dir}/relay'; exec ${agentCommand} --relay ${agent.target}`);
  const child = await vm.spawn({ command: "cat" });
  signalPid(readFileSync(join(dir, "relay"), "utf8"), "SIGKILL");
  await new Blob(["resumed"]).stream().pipeTo(child.stdin);
  expect(await text(child.stdout)).toBe("resumed");
});

test("hvsock: waits for a guest that is booting", async () => {
  let refusals = 3;
  const vmm = createServer((socket) =>
    socket
      .on("error", () => {})
      .once("data", () => {
        if (refusals-- > 0) return socket.end();
        socket.write("OK 1\n");
        socket.pipe(dialSocket(agent.socketPath)).pipe(socket);
      }),
  );
  onTestFinished(() => void vmm.close());
  await once(vmm.listen(join(dir, "v.sock")), "listening");
  await expect(connect(`hvsock:${dir}/v.sock`, { waitMs: 0 })).rejects.toThrow("it may be booting");
  expect(await echo(await open(`hvsock:${dir}/v.sock`))).toBe("hi\n");
});

test("http: needs the token", async () => {
  const target = `http://127.0.0.1:${portOf(await agentForTest({ args: tcpArgs }))}`;
  await expect(connect(target, { token: "wrong" })).rejects.toMatchObject({ code: "UNAUTHENTICATED" });
  await expect(connect(target, { token: `${token}\n` })).rejects.toMatchObject({ code: "INVALID_ARGUMENT" });
  expect(await echo(await open(target, { token }))).toBe("hi\n");
});

test("https: checks the certificate", async () => {
  const [cert, key] = [join(dir, "cert.pem"), join(dir, "key.pem")];
  const request =
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1";
  await run("openssl", [...request.split(" "), "-out", cert, "-keyout", key]);
  const target = `https://127.0.0.1:${portOf(await agentForTest({ args: [...tcpArgs, "--tls-cert", cert, "--tls-key", key] }))}`;
  await expect(connect(target, { token, waitMs: Infinity })).rejects.toThrow("certificate is not trusted");
  expect(await echo(await open(target, { token, ca: readFileSync(cert) }))).toBe("hi\n");
});

test.each([
  [undefined, {}, "INVALID_ARGUMENT", "no target"],
  [
    "unix:/nonexistent/a.sock",
    { waitMs: 0 },
    "UNAVAILABLE",
    "cannot reach unix:/nonexistent/a.sock: there is no such socket",
  ],
  ["unix:/nonexistent/a.sock", { waitMs: 1000 }, "UNAVAILABLE", "within 1000 ms: there is no such socket"],
  ["unix:/nonexistent/a.sock", { signal: AbortSignal.abort() }, "ABORTED", "signal"],
  ["unix:/nonexistent/a.sock", { silenceMs: -1 }, "INVALID_ARGUMENT", "silenceMs"],
  ["command:echo denied >&2; exit 1", { waitMs: 0 }, "UNAVAILABLE", "exited with code 1: denied"],
  ["command:guestwire-no-such-program", { waitMs: Infinity }, "UNAVAILABLE", "not found"],
])("%s with %j fails with its cause", async (target, options, code, words) => {
  await expect(connect(target, options)).rejects.toMatchObject({ code, message: expect.stringContaining(words) });
});

test("onDispose is called once, also for a guest that is dead", async () => {
  const doomed = await agentForTest();
  const onDispose = vi.fn();
  const vm = await connect(doomed.target, { onDispose, reconnectMs: Infinity });
  await vm.spawn({ command: "cat" });
  await doomed.kill("SIGKILL");
  await Promise.all([vm.dispose(), vm.dispose()]);
  expect(onDispose).toHaveBeenCalledOnce();
});

test.each([
  ["unix:", () => agent.target],
  ["local:", () => "local:"],
])("an idle client of %s lets the process end, and a busy one does not", async (_, target) => {
  const script = `
    import { connect } from ${JSON.stringify(builtFile("index.js"))};
    const vm = await connect(process.argv[1]);
    await vm.exec({ command: "sleep", args: ["0.1"] });
    const child = await vm.spawn({ command: "sh", args: ["-c", "sleep 0.1; echo unread"] });
    console.log((await child.exit).code);`;
  const { stdout, stderr } = await run(process.execPath, ["--input-type=module", "-e", script, target()]);
  expect([stdout, stderr]).toEqual(["0\n", ""]);
});

test("all but the link bundles for a browser", async () => {
  const entryPoints = [join(import.meta.dirname, "../vm.ts")];
  const { outputFiles } = await build({ entryPoints, bundle: true, platform: "browser", write: false });
  expect(outputFiles[0].text).not.toMatch(/["']node:|\bBuffer\.|\.unref\(/);
});
