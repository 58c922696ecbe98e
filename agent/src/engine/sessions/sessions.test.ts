// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these strings are shell text.
import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createClient } from "@connectrpc/connect";
import { busyboxProgram, parseArchitecture } from "@guestwire/image";
import { ProcessService, SessionService, SystemService } from "@guestwire/protocol";
import { agentForTest, folderForTest } from "@guestwire/testing/scoped";
import { parseTarget, TargetTransport } from "@guestwire/transport";
import { describe, expect, onTestFinished, test } from "vitest";

/**
 * Starts an agent whose commands have their own home folder. The agent keeps the private files of a session's lines in
 * `files`.
 */
async function guest({ args = [], home = folderForTest() } = {}) {
  const files = join(home, "it's private");
  mkdirSync(files, { recursive: true });
  const agent = await agentForTest({ args: ["--memory-dir", files, "--env", `HOME=${home}`, ...args] });
  const transport = new TargetTransport(parseTarget(agent.target), {});
  onTestFinished(() => transport.close());
  const [process, sessions, system] = [ProcessService, SessionService, SystemService].map((each) =>
    createClient(each, transport),
  );
  const run = async (line, start = {}) => {
    const { record, stdout, stderr } = await process.exec({
      ...start,
      session: { name: "s", line: Buffer.from(line) },
    });
    const { case: kind, value } = record.exit.kind;
    const [out, err] = [stdout, stderr].map((bytes) => Buffer.from(bytes).toString("latin1"));
    return { exit: kind === "code" ? value : value.name, out, err };
  };
  const output = async (line) => {
    const { out, ...rest } = await run(line);
    expect(rest).toEqual({ exit: 0, err: "" });
    return out;
  };
  return { agent, home, files, process, sessions, system, run, output };
}

async function session(shell, options) {
  const made = await guest(options);
  if (shell === "ash") {
    shell = join(made.home, "ash");
    symlinkSync(await busyboxProgram(parseArchitecture()), shell);
  }
  writeFileSync(join(made.home, ".profile"), "export FROM_PROFILE=yes; PATH=/usr/bin:/bin\n");
  await made.sessions.openSession({ name: "s", shell, cwd: made.home });
  return made;
}

describe.each(["/bin/bash", "/bin/sh", "ash"])("in %s", (shell) => {
  test("values carry over exactly, whatever bytes they hold", async () => {
    const { output, files } = await session(shell);
    const bytes = Array.from({ length: 255 }, (_, index) => index + 1);
    const escaped = bytes.map((byte) => `\\${byte.toString(8).padStart(3, "0")}`).join("");
    const forged = "$'\nFORGED='1\nexport PATH=\"\ndeclare -x X=1\n";
    await output(`export ALL="$(printf '${escaped}')"; TRICK='${forged.replaceAll("'", "'\\''")}'; EMPTY=`);
    await output(`mkdir "$(printf 'a\\377\\nb')"; cd a*b; alias say='echo "it'\\''s"'`);
    expect(await output('printf %s "$ALL"')).toBe(Buffer.from(bytes).toString("latin1"));
    expect(await output('printf %s "$TRICK|${FORGED-none}|${EMPTY-none}|${PWD##*/}"')).toBe(`${forged}|none||a\xff\nb`);
    expect(await output("say x")).toBe("it's x\n");
    await output("unalias say; cd - >/dev/null");
    expect(await output("alias; ls -d .profile")).toBe(".profile\n");
    expect(readdirSync(files)).toEqual([]);
  });

  test("what a line did to the profile's variables wins over the profile", async () => {
    const { output } = await session(shell);
    expect(await output('echo "$FROM_PROFILE"; unset FROM_PROFILE; PATH=/venv/bin:$PATH')).toBe("yes\n");
    expect(await output('echo "${FROM_PROFILE-unset} $PATH"')).toBe("unset /venv/bin:/usr/bin:/bin\n");
    expect(await output("env | grep -ci '^_*guestwire'")).toBe("1\n");
  });

  test("a line's settings neither break the saving nor show it", async () => {
    const { run, output } = await session(shell);
    const traced = await run("set -euxC; IFS=e; PATH=/none; printf() { :; }; A=1");
    expect(traced).toMatchObject({ exit: 0, out: "", err: expect.not.stringContaining("guestwire") });
    await output("unset -f printf; unset IFS; PATH=/usr/bin:/bin; exec >log 2>&1 </dev/null; B=2");
    expect(await run("C=3; trap 'echo bye >&2' EXIT; /bin/sh -c 'exit 4'")).toEqual({ exit: 4, out: "", err: "bye\n" });
    expect(await run("set -e; D=4; false && true")).toMatchObject({ exit: 1 });
    await output("E=5; exec true");
    await output("trap : EXIT; F=6; exit");
    expect(await output('false; echo "$A$B$C$D$E$F$UNSET"; cat log')).toBe("123456\n");
  });

  test("the last command sees the status of the one before it", async () => {
    const { run } = await session(shell);
    expect(await run("(exit 7); exit")).toMatchObject({ exit: 7 });
    expect(await run("set -e; f() { echo $?; }; (exit 7) || f")).toEqual({ exit: 0, out: "7\n", err: "" });
    expect(await run("(exit 7) && /bin/true")).toMatchObject({ exit: 7 });
    expect(await run("NONE=; $NONE")).toEqual({ exit: 0, out: "", err: "" });
  });

  test("becoming the last program hides no error and exports nothing", async () => {
    const { run, output } = await session(shell);
    expect((await run('set -u; "$PYTHON" -V')).err).toContain("PYTHON");
    expect(await output("set -a; A=1; env")).not.toContain("__guestwire");
    expect((await run("set -v\nls")).err).not.toContain("guestwire");
  });

  test("a function named command does not stop the saving", async () => {
    const { output } = await session(shell);
    expect(await output("command() { echo mine; }; A=1")).toBe("");
    expect(await output('echo "$A"')).toBe("1\n");
  });

  test("a function's local variables stay behind when the line ends inside it", async () => {
    const { run, output } = await session(shell);
    const line = "OWN=global; f() { local OWN=local NEW=local PATH=/none; OTHER=set; exit 5; }; f";
    await output("OWN=global");
    expect(await run(line)).toMatchObject({ exit: 5 });
    expect(await output('echo "$OWN ${NEW-unset} $OTHER $PATH"')).toBe(
      `global unset ${shell === "/bin/bash" ? "set" : ""} /usr/bin:/bin\n`,
    );
  });

  test("errors read as a shell's own do, and a long line runs", async () => {
    const { run, output } = await session(shell);
    const { exit, err } = await run("true\nno-such-program x");
    expect(exit).toBe(127);
    // BusyBox counts the lines of an eval from 0.
    expect(err).toMatch(new RegExp(`\\b${shell === "ash" ? 1 : 2}: .*no-such-program: .*not found\n$`));
    expect(err).not.toContain("guestwire-script");
    expect(await output(`# ${"x".repeat(300_000)}\necho $#`)).toBe("0\n");
  });

  test("a line that removes the private files is reported, and the session goes on", async () => {
    const { run, output } = await session(shell);
    await output("A=kept");
    await output(`A=lost; rm "$HOME"/it*/*; :`);
    await expect(run("true")).rejects.toThrow(/has not kept the changes.*removed or changed/);
    expect(await output('echo "$A"')).toBe("kept\n");
  });
});

test("bash's arrays, functions, options and directory stack carry over", async () => {
  const { output, home } = await session("/bin/bash");
  await output(`list=(a "b c"); declare -A map=([k]=$'v\\n'); declare -i n=2; readonly fixed=1; pushd / >/dev/null
shopt -s extglob nullglob
f() { case $1 in +(a)) cat <<END
}
g ()
END
esac; }; export -f f; cd() { echo mine; }`);
  await output("shopt -u extglob");
  const seen = await output(
    'shopt -s extglob; n+=1; echo "${list[1]} ${map[k]}$n $fixed" none*; f aa; cd; popd >/dev/null; pwd',
  );
  expect(seen).toBe(`b c v\n3 1\n}\ng ()\nmine\n${home}\n`);
  expect(await output("env | grep -c '^BASH_FUNC_f'")).toBe("1\n");
});

test.each([
  "a=1; b=2; [[ $a == 1 && $b == 2 ]]",
  "[[ a == b || c == d ]]",
  "trap 'echo failed $?' ERR; ls /none",
  "set -Eeuo pipefail; trap 'echo failed' ERR; [ -f none ] && echo found",
  "echo once >> count; cat count; rm count",
  "ls >",
  "echo (hello); ls",
  "shopt -s extglob\nls -d /us@(r); ls -d /",
])("%j does what it does in a plain bash", async (line) => {
  const { run, home } = await session("/bin/bash");
  const plain = spawnSync("/bin/bash", ["--norc", "-c", line], {
    cwd: home,
    encoding: "latin1",
    env: { PATH: "/usr/bin:/bin" },
  });
  expect(await run(line)).toEqual({
    exit: plain.status,
    out: plain.stdout,
    err: plain.stderr.replaceAll("-c:", "eval:"),
  });
});

test("bash's tracing traps do not get into the saved state, and a missing locale is warned of once", async () => {
  const { run, output } = await session("/bin/bash");
  expect(await output("set -T; trap 'echo returned' RETURN; A=1")).toBe("");
  await run("set -T; trap 'echo next' DEBUG; B=2");
  expect((await run("LC_ALL=xx_XX.UTF-8")).err).toContain("cannot change locale");
  expect(await output('echo "$A $B $LC_ALL"')).toBe("1 2 xx_XX.UTF-8\n");
});

test("a stopped line keeps what it had done, and its last program gives the exit", async () => {
  const { run, output, process, home } = await session("/bin/bash");
  const stopped = run("A=1; echo > waiting; sleep 600; A=no", { id: "line" });
  await expect.poll(() => existsSync(join(home, "waiting"))).toBe(true);
  await process.cancel({ id: "line" });
  expect(await stopped).toMatchObject({ exit: "SIGTERM" });
  expect(await run("B=2 && X=9 sh -c 'kill -$X $$'")).toEqual({ exit: "SIGKILL", out: "", err: "" });
  expect(await output('echo "$A $B ${X-unset}"')).toBe("1 2 unset\n");
});

test.skipIf(process.getuid() !== 0)("a session keeps its user, whatever the defaults become", async () => {
  const home = folderForTest();
  const { sessions, system, output, run } = await guest({ home, args: ["--memory-dir", "/dev/shm"] });
  await sessions.openSession({ name: "s", user: "nobody", cwd: "/", noLogin: true });
  await output("A=1");
  expect(await output('echo "$A"; id -un')).toBe("1\nnobody\n");
  await expect(run("true", { user: "root" })).rejects.toThrow("another user's");
  await sessions.closeSession({ name: "s" });
  await sessions.openSession({ name: "s", cwd: "/", noLogin: true });
  await system.setDefaults({ user: "nobody" });
  expect(await output('echo "${A-unset}"; id -un')).toBe("unset\nroot\n");
});

test("with a state directory, a session outlasts a restart of the whole agent", async () => {
  const options = { home: folderForTest(), args: ["--state-dir", folderForTest()] };
  const first = await session("/bin/bash", options);
  await first.sessions.openSession({ name: "closed" });
  await first.sessions.closeSession({ name: "closed" });
  await first.output("cd /; f() { echo $A; }; A=1");
  await first.agent.stop();
  const second = await guest(options);
  expect(await second.output("f; pwd")).toBe("1\n/\n");
  expect((await second.sessions.listSessions({})).sessions).toMatchObject([{ name: "s" }]);
});

test("max_sessions is a bound, and only an idle session with a generated name is closed to make room", async () => {
  const { sessions } = await guest({ args: ["--max-sessions", "2", "--id-memory-ms", "100"] });
  await sessions.openSession({ name: "chosen" });
  await sessions.openSession({ name: "made-up", generatedName: true });
  await expect.poll(() => sessions.openSession({ name: "next" })).toBeTruthy();
  await expect(sessions.openSession({ name: "more" })).rejects.toThrow("max_sessions is 2");
  expect((await sessions.listSessions({})).sessions.map(({ name }) => name)).toEqual(["chosen", "next"]);
});
