// Tests the CLI's support for names, for waiting until a server is ready, and for sessions.
import { runCli, startAgent, startCli, type TestAgent } from "@guestwire/testing";
import { afterAll, beforeAll, describe, test } from "vitest";

let agent: TestAgent;
beforeAll(async () => {
  agent = await startAgent();
});
afterAll(() => agent.stop());

const env = () => ({ GUESTWIRE_TARGET: agent.target });
const cli = (...args) => runCli(args, { env: env() });
const json = async (...args) => JSON.parse((await cli(...args, "--json")).stdout);
const SERVER = ["--", process.execPath, "-e", "net.createServer().listen('web.sock', () => console.log('Up on 81'))"];

describe.concurrent("servers", () => {
  test("every verb takes a name, which is free again after the end", async ({ expect }) => {
    const started = await cli(
      "exec",
      "-d",
      "--name",
      "web",
      "--wait-port",
      "./web.sock",
      "--wait-output",
      "^Up",
      ...SERVER,
    );
    expect(started).toMatchObject({ code: 0, stderr: "" });
    const id = started.stdout.trim();
    const [line, logs, ps, inspect, kill, taken, rival] = await Promise.all([
      cli("wait", "web", "--wait-output", "(?i)up on \\d+"),
      cli("logs", "web"),
      cli("ps"),
      cli("inspect", "web"),
      json("kill", "web", "--signal", "CONT"),
      cli("exec", "--name", "web", "--", "true"),
      cli("exec", "-d", "--wait-port", "./web.sock", ...SERVER),
    ]);
    expect([line.stdout, logs.stdout, kill]).toEqual(["Up on 81\n", "Up on 81\n", { id, delivered: true }]);
    expect(ps.stdout).toMatch(new RegExp(`^ID +NAME .*^${id} +web +`, "ms"));
    expect(inspect.stdout).toMatch(/^name +web$/m);
    expect(taken).toMatchObject({ code: 125, stderr: expect.stringContaining('"web"') });
    expect(rival).toMatchObject({ code: 1, stderr: expect.stringMatching(/ended before it listened.*EADDRINUSE/s) });
    expect(await json("cancel", "web")).toMatchObject({ id, status: "cancelled" });
    await cli("exec", "-d", "--name", "web", "--shell", "echo again; exit 3");
    expect(await cli("attach", "web")).toMatchObject({ code: 3, stdout: "again\n" });
  });

  test.for([
    [
      "echo oops >&2; exit 3",
      3,
      'ended before it printed a line that matches "up": exited (code 3). Its last output:\noops\n',
    ],
    ["true", 125, "exited (code 0)\n"],
  ])("a wait fails once %s has ended", async ([line, code, message], { expect }) => {
    const result = await cli("exec", "-d", "--wait-output", "up", "--shell", line);
    expect(result).toMatchObject({ code, stderr: expect.stringContaining(message) });
  });

  test("a wait that runs out leaves the program running", async ({ expect }) => {
    const flags = ["--json", "--name", "slow", "--wait-output", "up", "--wait-timeout", "50ms"];
    const { code, stdout, stderr } = await cli("exec", "-d", ...flags, "--", "sleep", "500");
    expect([code, JSON.parse(stdout).status]).toEqual([124, "running"]);
    expect(stderr).toBe('guestwire: slow has not printed a line that matches "up" after 50ms, and runs on\n');
  });

  test.for([
    ["--wait-port 80", "--wait-port needs --detach"],
    ["-d --wait-timeout 1s", "--wait-timeout needs"],
    ["-d --wait-port 0", "1 to 65535"],
    ["-d --wait-output a(?=b)", "no lookahead"],
    ["-d --wait-output (", "Put a backslash"],
    ["--timeout 30d", "guestwire: --timeout has"],
    ["--name a/b", 'guestwire: --name "a/b"'],
    ["--name ok --session a/b", 'guestwire: --session "a/b"'],
  ])("exec %s is refused", async ([flags, message], { expect }) => {
    const result = await cli("exec", ...flags.split(" "), "--", "true");
    expect(result).toEqual({ code: 125, stdout: "", stderr: expect.stringContaining(message) });
  });
});

describe.concurrent("sessions", () => {
  test("lines carry over, except what is given for one line or done in the background", async ({ expect }) => {
    const line = (...args) => cli("exec", "--session", "work", ...args);
    expect((await line("--shell", "cd /usr; export A=1; exit 4")).code).toBe(4);
    expect((await line("--cwd", "/etc", "-e", "B=2", "--shell", "echo $PWD $A $B")).stdout).toBe("/etc 1 2\n");
    await line("-d", "--name", "behind", "--shell", "cd /; A=changed");
    expect(await json("wait", "behind")).toMatchObject({ session: "work", exit: { code: 0 } });
    expect((await line("--", "sh", "-c", 'echo $PWD $A $B "$1"', "sh", "$A *")).stdout).toBe("/usr 1 $A *\n");
    expect((await cli("sessions")).stdout).toMatch(/^work .* \/usr$/m);
    expect(await cli("sessions", "--close", "work")).toEqual({ code: 0, stdout: "", stderr: "" });
    expect((await line("--shell", 'echo "[$A]"')).stdout).toBe("[]\n");
  });

  test("Ctrl-C ends the line, and not the session", async ({ expect }) => {
    await cli("exec", "--session", "keys", "--shell", "KEPT=yes");
    const running = startCli(["exec", "--session", "keys", "--shell", "sh -c 'echo up; exec sleep 500'"], {
      env: env(),
    });
    await expect.poll(() => running.stdout).toBe("up\n");
    running.process.kill("SIGINT");
    expect((await running.result).code).not.toBe(0);
    expect((await cli("exec", "--session", "keys", "--shell", "echo $KEPT")).stdout).toBe("yes\n");
  });
});
