import { readFileSync } from "node:fs";
import { runCliInShell, startAgent, startCli, type TestAgent } from "@guestwire/testing";
import { afterAll, beforeAll, describe, expect, test } from "vitest";

const O_NONBLOCK = 0o4000;

let agent: TestAgent;
beforeAll(async () => {
  agent = await startAgent();
});
afterAll(() => agent.stop());

const env = () => ({ GUESTWIRE_TARGET: agent.target });
const shell = (line) => runCliInShell(line, { env: env(), cwd: agent.workspace });
const awaitFile = (name) => `until [ -e ${name} ]; do sleep 0.05; done`;
const nonBlocking = (fdinfo) => (Number.parseInt(/flags:\s*(\d+)/.exec(fdinfo)[1], 8) & O_NONBLOCK) !== 0;

describe.concurrent("a pipe that other programs share", () => {
  test("takes their output beside the CLI's, into a slow reader", async () => {
    const cli = `guestwire exec -- sh -c 'echo a; ${awaitFile("written")}'`;
    const other = `${awaitFile("begun")}; head -c 1000000 /dev/zero; : > written`;
    const result = await shell(`{ ${cli} & ${other}; wait; } | { read -r a; : > begun; sleep 0.5; wc -c; }`);
    expect(result).toEqual({ code: 0, stdout: "1000000\n", stderr: "" });
  });

  test("is blocking while the CLI runs, as stdin, stdout and stderr", async ({ expect }) => {
    const cli = startCli(["exec", "-i", "sh", "-c", "read x; echo $x; echo $x >&2; cat"], { env: env() });
    cli.process.stdin.write("x\n");
    await expect.poll(() => cli.stdout + cli.stderr).toBe("x\nx\n");
    const flags = [0, 1, 2].map((fd) => nonBlocking(readFileSync(`/proc/${cli.process.pid}/fdinfo/${fd}`, "utf8")));
    cli.process.stdin.end();
    expect([flags, (await cli.result).code]).toEqual([[false, false, false], 0]);
  });

  test("is left blocking by a CLI that is killed outright", async () => {
    const cli = `"$node" -- "$cli" exec -i -- sh -c 'read x; : > reading; cat' <&3`;
    const rest = `${awaitFile("reading")}; kill -KILL $!; wait; cat /proc/self/fdinfo/0; : > killed`;
    const { stdout } = await shell(`{ echo x; ${awaitFile("killed")}; } | { exec 3<&0; ${cli} & ${rest}; }`);
    expect(nonBlocking(stdout)).toBe(false);
  });

  test("gets every byte though another program has made it non-blocking", async () => {
    const unblock = "perl -MFcntl -e 'fcntl STDOUT, F_SETFL, O_NONBLOCK'";
    const result = await shell(`{ ${unblock}; guestwire exec head -c 1000000 /dev/zero; } | { sleep 1; wc -c; }`);
    expect(result).toEqual({ code: 0, stdout: "1000000\n", stderr: "" });
  });

  test("is read to its end if it is a named pipe whose writer has already gone", async () => {
    const result = await shell("mkfifo named; echo hi > named & exec 3< named; wait; guestwire exec -i cat <&3");
    expect(result).toEqual({ code: 0, stdout: "hi\n", stderr: "" });
  });
});
