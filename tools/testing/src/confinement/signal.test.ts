import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { signalPid } from "./signal.ts";

// The test sends SIGCONT, which would do no harm if the guard failed to refuse it.
test.for([0, -0, 1, -1, Number.NaN, 2.5, process.pid])("process.kill refuses %s", (pid) => {
  expect(() => process.kill(pid, "SIGCONT")).toThrow(/refusing to signal/);
});

test.for(["", "\n", "12 13", "-7"])("signalPid refuses %j", (text) => {
  expect(() => signalPid(text, "SIGCONT")).toThrow(/refusing to signal/);
});

test("a process that does not carry this test's mark is refused, and one that does is signalled", async () => {
  const [stranger, ours] = [spawn("prlimit", ["--locks=0:", "cat"]), spawn("cat")];
  stranger.stdin.write("ready");
  await once(stranger.stdout, "data");
  expect(() => signalPid(`${stranger.pid}\n`, "SIGTERM")).toThrow(/did not start/);
  stranger.stdin.end();
  signalPid(`${ours.pid}\n`, "SIGTERM");
  expect(await Promise.all([once(stranger, "exit"), once(ours, "exit")])).toEqual([
    [0, null],
    [null, "SIGTERM"],
  ]);
});

test("a child that could not be started is not signalled", async () => {
  const child = spawn("/no/such/program");
  expect(child.kill("SIGCONT")).toBe(false);
  await once(child, "error");
});

// The guard on `process.kill` cannot see a shell's `kill` of a computed pid, or Go's calls that signal a pid. So the
// tests below search the sources for them.
const SHELL_KILL = /\bkill +(?!-[l0] )(?:-s \w+ +|-\S+ +)?(\S+)/g;
const UNCHECKED_OPERAND = /^\\?["']?(?:-?(?:\$(?![$!]|PPID\b)|%[dsv]|\{)|(?:0|-1)\b)/;
const GO_KILL = /\b(?:syscall|unix)\.Kill\(|\bos\.FindProcess\(/;

test.for([
  ["KILL -9 $(cat pid)", true],
  ['KILL -s TERM "$pid"', true],
  ["KILL -- -$group", true],
  ["KILL -9 {pid}", true],
  ["KILL -9 %d", true],
  ["KILL 0", true],
  ["KILL -9 -1;", true],
  ["KILL -$1 $$", false],
  ["KILL -9 $PPID", false],
  ["KILL $!", false],
  ["KILL -0 $pid", false],
] as const)("the search judges %s as unchecked: %s", ([line, unchecked]) => {
  expect(isUnchecked(line.replace("KILL", "kill"))).toBe(unchecked);
});

test("no test has a shell or Go signal a number that nothing has checked", () => {
  const cwd = join(import.meta.dirname, "../../../..");
  const tests = ["*.test.ts", "*_test.go", "*/tests/*", "*/test/*", "*/fixtures/*", "*/cases/*", "tools/soak"];
  const search = ["grep", "--untracked", "-lIE", "[kK]ill|FindProcess", "--", ...tests];
  const files = execFileSync("git", search, { cwd, encoding: "utf8" }).trim().split("\n");
  const found = files.flatMap((file) =>
    readFileSync(join(cwd, file), "utf8")
      .split("\n")
      .flatMap((line, index) => (isUnchecked(line) ? [`${file}:${index + 1}: ${line.trim()}`] : [])),
  );
  expect(found, "use signalPid, a process handle, or one of $$, $! and $PPID").toEqual([]);
});

function isUnchecked(line: string): boolean {
  return [...line.matchAll(SHELL_KILL)].some(([, operand]) => UNCHECKED_OPERAND.test(operand)) || GO_KILL.test(line);
}
