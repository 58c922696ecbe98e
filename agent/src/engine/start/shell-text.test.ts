import { existsSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { connect } from "@guestwire/client";
import { agentForTest, folderForTest } from "@guestwire/testing/scoped";
import { describe, expect, onTestFinished, test } from "vitest";

const LONG_COMMENT = `# ${"x".repeat(200_000)}`;

/** Starts an agent whose commands have a login profile that resets PATH, as Debian's does. */
async function guest() {
  const home = folderForTest();
  const scripts = join(home, "it's scripts");
  mkdirSync(scripts);
  writeFileSync(join(home, ".profile"), "PATH=/added:/usr/bin::/bin:/added; FROM_PROFILE=yes\n");
  const vm = await connect((await agentForTest({ args: ["--memory-dir", scripts] })).target);
  onTestFinished(() => vm.close());
  await vm.setDefaults({ env: { HOME: home } });
  const output = async (...args) => Buffer.from((await vm.execShell(...args)).stdout).toString();
  return { vm, output, scripts };
}

describe.each(["/bin/sh", "/bin/bash"].filter(existsSync))("%s", (shell) => {
  test("the PATH that was asked for comes first, whatever it holds, and the profile's follows", async () => {
    const { vm, output } = await guest();
    const PATH = "/a b/$(echo no)/*/'\":/bin";
    expect(await output('echo "$PATH"', { shell })).toBe("/added:/usr/bin::/bin:/added\n");
    expect(await output('echo "$PATH"', { shell, env: { PATH } })).toBe(`${PATH}:/added:/usr/bin\n`);
    expect(await output('echo "$PATH"', { shell, env: { PATH: "" } })).toBe("/added:/usr/bin:/bin\n");
    expect(await output('echo "$PATH"', { shell, env: { PATH }, login: false })).toBe(`${PATH}\n`);
    await vm.setDefaults({ env: { PATH: "/default" } });
    expect(await output("printenv PATH", { shell })).toBe("/default:/added:/usr/bin:/bin\n");
  });

  test("a script for a login shell keeps its PATH too, and any other stays verbatim", async () => {
    const { vm } = await guest();
    const script = '#!/bin/sh\necho "$1 $PATH"; head -c 2 "$0"';
    const output = async (args, command = shell) => {
      const request = { command, args, script, scriptArgs: ["a"], env: { PATH: "/bin" }, shellText: true };
      return Buffer.from((await vm.exec(request)).stdout).toString();
    };
    expect(await output(["-l"])).toMatch(/^a \/bin:\/added:\/usr\/bin\n/);
    expect(await output(["-l"], "")).toMatch(/^a \/bin:\/added:\/usr\/bin\n/);
    expect(await output([])).toBe("a /bin\n#!");
  });

  test("nothing else shows that PATH was put back", async () => {
    const { vm } = await guest();
    const names = "set | grep '^GUESTWIRE_' | cut -d= -f1";
    for (const line of [
      'echo "$0 $? $# $FROM_PROFILE"',
      "\n\nno-such-program",
      "# only a comment",
      "",
      names,
      "sh -c 'kill -9 $$'",
    ]) {
      const outcome = async (env) => {
        const { exit, stdout, stderr, record } = await vm.execShell(line, { shell, env });
        return { exit, stdout, stderr, args: record.args };
      };
      expect(await outcome({ PATH: "/bin" }), line).toEqual(await outcome({}));
    }
  });

  test("a text of any length runs, with its $0, line numbers, input and PATH, and leaves no file", async () => {
    const { vm, output, scripts } = await guest();
    const line = `${LONG_COMMENT}\necho "$0 $PATH"; cat\nno-such-program 2>&1`;
    const printed = await output(line, { shell, env: { PATH: "/x" }, stdin: "input\n" });
    expect(printed).toMatch(new RegExp(`^${shell} /x:/added:/usr/bin:/bin\ninput\n.* 3: .*no-such-program`));
    // These lengths lie on either side of the kernel's limit for one argument, with and without the 32-byte prefix that
    // the agent adds to restore PATH.
    for (const bytes of [131_039, 131_040, 131_071, 131_072])
      expect(await output("echo ok #".padEnd(bytes, "x"), { shell, env: { PATH: "/x" } })).toBe("ok\n");
    expect(readdirSync(scripts)).toEqual([]);
    await expect(vm.execShell("#".repeat(vm.info.limits.maxScriptBytes + 1))).rejects.toMatchObject({
      code: "INVALID_ARGUMENT",
      detail: { limit: "max_script_bytes" },
    });
  });
});

test("an interpreter that is no POSIX shell gets the text unchanged, or a file if it is long", async () => {
  const { output } = await guest();
  expect(await output("text", { shell: "/bin/echo", env: { PATH: "/x" } })).toBe("-lc text\n");
  expect(await output(LONG_COMMENT, { shell: "/bin/cat", login: false })).toBe(LONG_COMMENT);
});
