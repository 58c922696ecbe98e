import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { runCli, runCliInShell, startAgent, type TestAgent } from "@guestwire/testing";
import { afterAll, beforeAll, describe, expect, test } from "vitest";

let agent: TestAgent;
beforeAll(async () => {
  agent = await startAgent();
});
afterAll(() => agent.stop());

const env = () => ({ GUESTWIRE_TARGET: agent.target });
const exec = (args, options = {}) => runCli(["exec", ...args], { env: env(), ...options });
const sh = (script, ...flags) => exec([...flags, "--", "sh", "-c", script]);
function saved(name, content) {
  writeFileSync(join(agent.dir, name), content);
  return join(agent.dir, name);
}

describe.concurrent("exit codes", () => {
  test.each([
    ["printf abc; exit 7", 7, "abc"],
    ["kill -KILL $$", 137, ""],
    ["kill -36 $$", 164, ""],
  ])("%s", async (script, code, stdout) => {
    expect(await sh(script)).toEqual({ code, stdout, stderr: "" });
  });

  test("a timeout is 124, also when the program then exits with 0", async () => {
    const result = await sh('trap "exit 0" TERM; sleep 300 & wait', "--timeout", "0.5");
    expect(result).toMatchObject({ code: 124, stderr: expect.stringMatching(/^guestwire: .*timed out/) });
  });

  test.each([
    [["--", "no-such-program"], 127, /no-such-program/],
    [["-t", "--", "no-such-program"], 127, /no-such-program/],
    [["--", "/etc/passwd"], 126, /\/etc\/passwd/],
    [["--cwd", "/no/such", "--", "true"], 125, /\/no\/such/],
    [["--cwd", "relative", "--", "true"], 125, /cwd.*absolute/],
    [["--env", "1A=x", "--", "true"], 125, /1A/],
  ])("%j is %i", async (args, code, message) => {
    expect(await exec(args)).toEqual({ code, stdout: "", stderr: expect.stringMatching(message) });
  });
});

describe.concurrent("what is run", () => {
  test("arguments are not parsed again, with or without --", async () => {
    const { stdout } = await exec(["printf", "[%s]", "", "a b", "$HOME", "*", "x\ny", "--json", "--"]);
    expect(stdout).toBe("[][a b][$HOME][*][x\ny][--json][--]");
  });

  test("an argument need not be UTF-8", async () => {
    const line = `guestwire exec -- printf %s%s "$(printf 'a\\377')" é | od -An -tx1`;
    expect((await runCliInShell(line, { env: env() })).stdout.trim()).toBe("61 ff c3 a9");
  });

  test.each([
    [`V=$ff guestwire exec -e V true`, /'V' is invalid. Its value is not UTF-8/],
    [`guestwire exec -e "V=$ff" true`, /after -e is not UTF-8/],
    [`guestwire exec --cwd "/$ff" true`, /after --cwd is not UTF-8/],
    [`guestwire exec --shell "echo $ff"`, /after --shell is not UTF-8/],
    [`echo true | guestwire exec --script - -- "$ff"`, /after -- is not UTF-8/],
    [`echo "V=$ff" | guestwire exec --env-file /dev/stdin true`, /not UTF-8/],
  ])("%s is refused, and not run with other bytes", async (line, message) => {
    const result = await runCliInShell(`ff=$(printf 'a\\377'); ${line}`, { env: env() });
    expect(result).toEqual({ code: 125, stdout: "", stderr: expect.stringMatching(message) });
  });

  test("a U+FFFD that was meant arrives", async () => {
    const result = await exec(["-e", "A", "-e", "B=\uFFFD", "printenv", "A", "B"], { env: { ...env(), A: "\uFFFD" } });
    expect(result).toEqual({ code: 0, stdout: "\uFFFD\n\uFFFD\n", stderr: "" });
  });

  test("--ulimit sets a soft and a hard limit", async () => {
    const result = await sh("ulimit -Sn; ulimit -Hn; ulimit -Hs", "--ulimit", "nofile=100:200", "--ulimit", "stack=1M");
    expect(result).toEqual({ code: 0, stdout: "100\n200\n1024\n", stderr: "" });
    for (const [value, message] of [
      ["nofile", /NAME=SOFT/],
      ["nofile=2:1", /soft limit/],
      ["files=9", /nofile/],
    ])
      expect(await sh("true", "--ulimit", value)).toMatchObject({ code: 125, stderr: expect.stringMatching(message) });
  });

  test("--timeout none is no deadline, and --cwd may be the home", async () => {
    const result = await sh('test "$(pwd -P)" = "$(cd && pwd -P)"', "--timeout", "none", "--cwd", "~");
    expect(result).toEqual({ code: 0, stdout: "", stderr: "" });
  });

  test("--shell keeps the PATH that was asked for, and a terminal has a UTF-8 locale", async () => {
    expect((await exec(["-e", "PATH=/asked:/usr/bin:/bin", "--shell", "echo $PATH"])).stdout).toMatch(/(^|:)\/asked:/);
    expect((await exec(["-t", "--shell", "locale charmap"])).stdout).toBe("UTF-8\r\n");
  });

  test("--cwd, and --env over --env-file", async () => {
    const file = saved("env", '\uFEFFexport A="from file"\r\nB=file\r\nNODE_OPTIONS=--require=/no/such');
    const flags = ["--cwd", "/usr", "-e", "B=a=b", "-e", "C", "--env-file", file];
    const result = await exec([...flags, "--no-login", "--shell", 'echo "$PWD,$A,$B,$C,$D"'], {
      env: { ...env(), C: "copied", D: "private" },
    });
    expect(result).toEqual({ code: 0, stdout: "/usr,from file,a=b,copied,\n", stderr: "" });
  });

  test("--shell is /bin/sh -lc", async () => {
    const { command, args } = JSON.parse((await exec(["--json", "--shell", "true | true"])).stdout);
    expect([command, ...args]).toEqual(["/bin/sh", "-lc", "true | true"]);
  });

  test.each([
    ["clean", 'read x\necho "$x,$1"\n'],
    ["windows", '\uFEFF#!/bin/sh\r\nread x\r\necho "$x,$1"'],
    ["classic Mac", '#!/bin/sh\rread x\recho "$x,$1"'],
    ["awk", '#!/usr/bin/awk -f\nBEGIN { getline x < "-"; print x "," ARGV[1] }\n'],
  ])("a %s script has its arguments and stdin", async (name, text) => {
    const result = await exec(["-i", "--script", saved(name, text), "--", "a b"], { input: "in\n" });
    expect(result).toEqual({ code: 0, stdout: "in,a b\n", stderr: "" });
  });

  test("a script can come from stdin, but not as UTF-16", async () => {
    expect(await exec(["--script", "-"], { input: "true\nprintf 'a\r\n'" })).toMatchObject({ stdout: "a\r\n" });
    const refused = await exec(["--script", "-"], { input: Buffer.from("\uFEFFtrue\n", "utf16le") });
    expect(refused).toMatchObject({ code: 125, stderr: expect.stringMatching(/UTF-16/) });
  });

  test("a script whose first line ends with CR and whose others do not is refused", async () => {
    const refused = await exec(["--script", "-"], { input: "#!/bin/sh\recho hi\n" });
    expect(refused).toMatchObject({ code: 125, stderr: expect.stringMatching(/CR inside its first line/) });
  });

  test("the same --id runs once, and a repeat gives the same result", async () => {
    const run = () => exec(["--id", "once", "-i", "sh", "-c", "cat >> count; cat count; exit 3"], { input: "x\n" });
    expect(await run()).toEqual({ code: 3, stdout: "x\n", stderr: "" });
    expect(await run()).toEqual({ code: 3, stdout: "x\n", stderr: "" });
    expect(readFileSync(join(agent.workspace, "count"), "utf8")).toBe("x\n");
    expect(await sh("true", "--id", "once")).toMatchObject({ code: 125, stderr: expect.stringMatching(/once/) });
  });

  test("-t gives a terminal, and the end of a piped stdin is typed as Ctrl-D", async () => {
    const { code, stdout } = await exec(["-it", "sh", "-c", 'test -t 0 && echo "<$(cat)>"'], { input: "abc" });
    expect([code, stdout]).toEqual([0, expect.stringContaining("<abc>\r\n")]);
  });

  test("local: runs in the current directory", async () => {
    const result = await exec(["--target", "local:", "--", "pwd"], { cwd: agent.dir });
    expect(result).toEqual({ code: 0, stdout: `${agent.dir}\n`, stderr: "" });
  });

  test("a token comes from a file or the environment", async ({ onTestFinished }) => {
    const file = saved("token", "\uFEFFa-long-enough-s3cret\r\n");
    const guarded = await startAgent({ args: ["--token-file", file] });
    onTestFinished(() => guarded.stop());
    const health = (args, more) => runCli(["health", "--target", guarded.target, ...args], { env: more });
    expect(await health([])).toMatchObject({ code: 125, stderr: expect.stringMatching(/token/) });
    expect(await health(["--token-file", file])).toMatchObject({ code: 0, stderr: "" });
    expect(await health([], { GUESTWIRE_TOKEN: "a-long-enough-s3cret" })).toMatchObject({ code: 0 });
  });
});

describe.concurrent("--json", () => {
  test("has the record and both streams, with a split character whole", async () => {
    const { code, stdout, stderr } = await sh(
      'printf "\\342\\202"; sleep 0.2; printf "\\254"; echo 2 >&2; exit 4',
      "--json",
    );
    expect([code, stderr]).toEqual([4, ""]);
    const exit = { kind: "exited", code: 4 };
    expect(JSON.parse(stdout)).toMatchObject({ status: "exited", exit, stdout: "€", stderr: "2\n", truncated: false });
  });

  test("tells a signal from a code, and --base64 keeps any byte", async () => {
    expect(JSON.parse((await sh('printf "\\377"; kill -KILL $$', "--base64")).stdout)).toMatchObject({
      exit: { kind: "signaled", signal: "SIGKILL", signalNumber: 9 },
      stdout: "/w==",
    });
  });

  test("says what it cut", async () => {
    expect(JSON.parse((await sh("printf 0123456789", "--json", "--max-output", "4")).stdout)).toMatchObject({
      stdout: "0189",
      truncated: true,
      stdoutCut: { offset: 2, bytes: 6 },
    });
  });
});
