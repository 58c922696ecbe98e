import { agentForTest } from "@guestwire/testing/scoped";
import { expect, test } from "vitest";
import { failureOf, open, sh, sharedAgent } from "../fixtures/guest.ts";

const agent = sharedAgent();

test("a RegExp means what it does in JavaScript, or is refused", async () => {
  const line = "Café 😀 at http://x/ \\u0041";
  const child = await (await open(agent.target)).spawn({ command: "printf", args: ["%s\n", line] });
  const patterns = [
    /^CAF/gi,
    /f\u00e9/,
    /\u{1f600}/u,
    /\ud83d\ude00/,
    /(?<url>http:\/\/\S+)/ms,
    /\\u0041$/,
    /\p{Lu}\p{Ll}+/u,
  ];
  for (const pattern of patterns) expect(await child.waitForOutput(pattern)).toBe(line);
  expect(await failureOf(child.waitForOutput(/^CAF/))).toMatchObject({ code: "INVALID_STATE" });
  await expect(child.waitForOutput(/a(?=f)/)).rejects.toThrow("RE2 has no lookahead");
  await expect(child.waitForOutput(/a/y)).rejects.toThrow("has the flag y");
  await expect(child.waitForOutput("a", { timeout: 1 })).rejects.toThrow("The nearest is timeoutMs");
});

test("with a cursor, lines that had ended before it do not count", async () => {
  const child = await (await open(agent.target)).spawn(sh("echo built 1; echo built 2"));
  await child.result;
  const lines = await Promise.all([0, 3, 8].map((cursor) => child.waitForOutput("built", { cursor })));
  expect(lines).toEqual(["built 1", "built 1", "built 2"]);
  expect(await failureOf(child.waitForOutput("built", { cursor: 16 }))).toMatchObject({ code: "INVALID_STATE" });
  expect(await failureOf(child.waitForOutput("built", { cursor: -1 }))).toMatchObject({ code: "INVALID_ARGUMENT" });
});

test("an early end names the line, the exit and the last output", async () => {
  const child = await (await open(agent.target)).spawnShell("echo no; exit 3", { login: false });
  const message = '"echo no; exit 3" exited with code 3 before it listened on "none.sock"; its last output: "no"';
  await expect(child.waitForPort("none.sock")).rejects.toMatchObject({ message });
});

test("a terminal can be waited for and reattached by its name, and a signal gives up a wait", async () => {
  const vm = await open(agent.target);
  await using terminal = await vm.terminal({ ...sh("printf 'db> '; sleep 600"), name: "console" });
  const again = await vm.terminal({ id: "console", readOnly: true });
  expect([again.id, await again.waitForOutput(/> $/)]).toEqual([terminal.id, "db> "]);
  const wait = again.waitForOutput("never", { timeoutMs: Number.POSITIVE_INFINITY, signal: AbortSignal.timeout(20) });
  expect(await failureOf(wait)).toEqual({ code: "ABORTED" });
});

test("a wait outlives the serving process", async () => {
  const own = await agentForTest();
  const child = await (await open(own.target)).spawn(sh("printf lis; read go; echo tening"));
  const waiting = child.waitForOutput("listening");
  await own.crash();
  await child.stdin.close();
  expect(await waiting).toBe("listening");
});
