// The examples of docs/generated-clients.md, built and run as that page shows them.
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { startCommand } from "@guestwire/testing";
import { agentForTest } from "@guestwire/testing/scoped";
import { describe, expect, test } from "vitest";

const root = fileURLToPath(new URL("../../", import.meta.url));
const page = readFileSync(`${root}docs/generated-clients.md`, "utf8");
const examples = [...page.matchAll(/^```sh\n(cd examples\/(\w+)\n.*?)^```/gms)].map(([, script, language]) => ({
  language,
  script,
}));

// Without a bound, Java reserves a quarter of the machine's memory, which is more than a test may map.
const JAVA_TOOL_OPTIONS = "-Xmx1g";
const shell = (script, env = {}, ...args) =>
  startCommand(["/bin/sh", "-ec", script, "sh", ...args], { cwd: root, env: { JAVA_TOOL_OPTIONS, ...env } });

test("the page has both examples", () => {
  expect(examples.map(({ language }) => language)).toEqual(["rust", "java"]);
});

test("the Rust example passes rustfmt and Clippy", async () => {
  const { code, stderr } = await shell("cd examples/rust; cargo fmt --check >&2; cargo clippy --locked -- -D warnings")
    .result;
  expect(code, stderr).toBe(0);
});

describe.each(examples)("$language", ({ script }) => {
  const lines = script.trim().split("\n");
  /** The page's last line, with another program in it. */
  const start = (agent, ...argv) =>
    shell(`${lines[0]}; exec ${lines.at(-1).replace("echo hello", '"$@"')}`, { SOCKET: agent.socketPath }, ...argv);

  test("builds and runs as the page shows", async () => {
    const { code, stdout, stderr } = await shell(script, { SOCKET: (await agentForTest()).socketPath }).result;
    expect({ code, stdout }, stderr).toEqual({ code: 0, stdout: "hello\n" });
  });

  test("gives every byte of both streams, past what one gRPC message may hold", async () => {
    const { code, stdout, stderr } = await start(await agentForTest(), "sh", "-c", "seq 1000000; echo oops >&2").result;
    expect(code, stderr).toBe(0);
    expect(stdout === Array.from({ length: 1_000_000 }, (_, index) => `${index + 1}\n`).join("")).toBe(true);
    expect(stderr).toMatch(/oops\n$/);
  });

  test("takes neither a signal, another exit code nor a failed start for a success", async () => {
    const agent = await agentForTest();
    const ending = (...argv) => start(agent, ...argv).result;
    expect(await ending("sh", "-c", "kill -KILL $$")).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/SIGKILL/),
    });
    expect(await ending("false")).toMatchObject({ code: 1 });
    expect(await ending("no-such-program")).toMatchObject({
      code: 125,
      stderr: expect.stringMatching(/no-such-program/),
    });
  });

  test("leaves no program behind when it is killed", async () => {
    const agent = await agentForTest();
    const caller = start(agent, "sh", "-c", "trap 'echo yes > stopped; exit' TERM; echo up; sleep 1000 & wait");
    await expect.poll(() => caller.stdout).toBe("up\n");
    caller.process.kill("SIGKILL");
    await expect.poll(() => readFileSync(`${agent.workspace}/stopped`, "utf8")).toBe("yes\n");
  });
});
