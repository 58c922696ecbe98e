// `npm start` may rebuild dist/, which would break any other test that is starting an agent from there. So
// tools/project.json sets `parallelism` to false, and no other project's tests run beside these.
import { realpathSync } from "node:fs";
import { tmpdir } from "node:os";
import { startCommand } from "@guestwire/testing";
import { expect, test } from "vitest";
import { ROOT } from "./step.mjs";
import { missingPackages } from "./system-packages.mjs";

const cwd = realpathSync(tmpdir());
// The npm that runs these tests exports its own log level. An empty value lets .npmrc decide, as it does for a user.
const env = { npm_config_loglevel: "" };
const start = (script, input?) =>
  startCommand(["npm", "--prefix", ROOT, "start", "--", "exec", "--target", "local:", "-i", "sh", "-c", script], {
    cwd,
    env,
    input,
  });

test("npm start keeps the caller's directory, stdin, stdout and exit code", async () => {
  expect(await start("pwd; cat; exit 7", "in").result).toMatchObject({ code: 7, stdout: `${cwd}\nin` });
});

test("a signal to npm reaches the program", async () => {
  const npm = start('trap "echo bye; exit 5" TERM; echo ready; while :; do sleep 0.1; done');
  await expect.poll(() => npm.stdout, { timeout: 100_000 }).toBe("ready\n");
  npm.process.kill("SIGTERM");
  expect(await npm.result).toMatchObject({ code: 5, stdout: "ready\nbye\n" });
});

test("a system package is missing unless its program or file is there", () => {
  const packages = ["sh", "/bin/sh", "no-such-program", "/no/such"].map((name) => ({ name, provides: name }));
  expect(missingPackages(packages)).toEqual(["no-such-program", "/no/such"]);
});
