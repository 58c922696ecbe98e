// Runs the README's commands in a fresh clone. `npm run test:cold` runs the whole of `npm test` in the same way.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { VERSION } from "@guestwire/protocol";
import { startCommand } from "@guestwire/testing";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { copyCheckout } from "./copy-checkout.ts";
import { createNewUser, type NewUser } from "./new-user.ts";
import { outsideThisRun } from "./outside-this-run.ts";

test("npm start sets up a fresh clone once, and builds again after an edit", async ({ onTestFinished }) => {
  const cwd = mkdtempSync(join(tmpdir(), "guestwire clone "));
  onTestFinished(() => rmSync(cwd, { recursive: true }));
  copyCheckout(cwd);
  const start = (args, input?) =>
    startCommand([...outsideThisRun(), "npm", "start", "--", ...args], { cwd, input }).result;

  const both = await Promise.all([start(["exec", "--target", "local:", "-i", "cat"], "in"), start(["--version"])]);
  expect(both).toMatchObject([
    { code: 0, stdout: "in" },
    { code: 0, stdout: `${VERSION}\n` },
  ]);
  expect(both.filter(({ stderr }) => stderr.includes("installing npm packages"))).toHaveLength(1);
  expect(await start(["--version"])).toEqual({ code: 0, stdout: `${VERSION}\n`, stderr: "" });

  const source = join(cwd, "packages/foundations/protocol/src/version.ts");
  writeFileSync(source, readFileSync(source, "utf8").replace(VERSION, "9.9.9"));
  expect(await start(["--version"])).toMatchObject({ code: 0, stdout: "9.9.9\n" });

  writeFileSync(source, "not TypeScript");
  expect(await start(["--version"])).toMatchObject({
    code: 125,
    stdout: "",
    stderr: expect.stringMatching(/building failed/),
  });
});

describe("with empty caches, on Node 24, a user who is not root", () => {
  let user: NewUser;
  let clone: string;
  beforeAll(async () => {
    user = await createNewUser({ unprivileged: true, node24: true });
    clone = join(user.home, "guestwire");
    copyCheckout(clone);
    user.own(clone);
  });
  afterAll(() => user?.remove());

  async function run(...command: string[]): Promise<string> {
    const { code, stdout, stderr } = await startCommand([...user.prefix, ...command], { cwd: clone, input: "" }).result;
    expect(code, `${command.join(" ")}\n${stdout}\n${stderr}`).toBe(0);
    return stdout;
  }

  test("runs a command on this machine", async () => {
    expect(await run("node", "--version")).toMatch(/^v24\./);
    expect(await run("npm", "start", "--", "exec", "--target", "local:", "--", "id", "-u")).toMatch(/^[1-9]\d*\n$/);
  });

  test("runs a command in a guest", async () => {
    expect(await run("npm", "start", "--", "vm", "run", "--", "uname", "-r")).toContain("cloud");
  });

  test("runs npm test in the projects that load the addon and use sockets", async () => {
    const report = await run("npm", "test", "--", "--projects", "@guestwire/linux,@guestwire/transport");
    expect(report).toMatch(/Successfully ran targets? test\b.* for 2 projects/);
  });

  test("gets what the Python and Go tests need", async () => {
    await run("clients/python/scripts/set-up.sh");
    await run("clients/python/.venv/bin/pytest", "-q", "clients/python/tests/test_manual.py");
    await run("npx", "tsx", "tools/setup/with-go.ts", "go", "-C", "clients/go", "test", "./internal/transport");
  });
});
