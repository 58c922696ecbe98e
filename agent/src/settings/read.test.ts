import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { DEFAULT_LIMITS } from "@guestwire/protocol";
import { folderForTest } from "@guestwire/testing/scoped";
import { expect, test } from "vitest";
import { resolveLimits } from "./limits.ts";
import { readInvocation } from "./read.ts";

function config(content) {
  const path = join(folderForTest(), "agent.json");
  writeFileSync(path, content);
  return path;
}

test("flags win over variables, and variables over the file", () => {
  const file = config(
    '{"workspace": "/file", "user": "file", "maxRunning": 3, "allowCid": [1, 2], "manageGuest": true}',
  );
  const env = {
    GUESTWIRE_AGENT_WORKSPACE: "/env",
    GUESTWIRE_AGENT_USER: "env",
    GUESTWIRE_AGENT_DISABLE: "files, tunnel",
    GUESTWIRE_AGENT_CONFIG: file,
  };
  expect(
    readInvocation(["--workspace", "/first", "--workspace=/flag", "--listen", "unix:/a,b", "--listen", "vsock:"], env)
      .settings,
  ).toEqual({
    workspace: "/flag",
    user: "env",
    maxRunning: 3,
    allowCid: [1, 2],
    manageGuest: true,
    disable: ["files", "tunnel"],
    listen: ["unix:/a,b", "vsock:"],
  });
});

test("a config file saved on Windows reads the same", () => {
  expect(readInvocation(["--config", config('\ufeff{\r\n  "maxRunning": "3"\r\n}\r\n')], {}).settings).toEqual({
    maxRunning: 3,
  });
});

test("an unknown or bad setting is named, whatever its source", () => {
  expect(() => readInvocation(["--work-space=/x"], {})).toThrow("--work-space");
  expect(() => readInvocation(["--token=x"], {})).toThrow("--token");
  expect(() => readInvocation([], { GUESTWIRE_AGENT_WORKSPCE: "/x" })).toThrow(
    "GUESTWIRE_AGENT_WORKSPCE is not a setting",
  );
  expect(() => readInvocation(["--config", config('{"state-dir": "/x"}')], {})).toThrow(
    /"state-dir" in .* is not a setting/,
  );
  expect(() => readInvocation(["--config", config("listen = 1")], {})).toThrow(/agent\.json as JSON/);
  expect(() => readInvocation(["--window-bytes", "4M"], {})).toThrow('--window-bytes is "4M": give a whole number');
  expect(() => readInvocation(["--disable", "exec,shell"], {})).toThrow("give some of exec, files, tunnel");
});

test("a small guest gets limits that fit its budget, and a large one the standard ones", () => {
  expect(resolveLimits({}, 8 * 2 ** 30)).toEqual(DEFAULT_LIMITS);
  const small = resolveLimits({}, 256 * 2 ** 20);
  expect(small).toMatchObject({ memoryBudgetBytes: 64 * 2 ** 20, maxExecStdinBytes: 16 * 2 ** 20, maxRunning: 512 });
  expect(small.maxMessageBytes).toBeGreaterThan(((small.maxExecStdinBytes + small.maxScriptBytes) * 4) / 3);
});

test("a default may not pass its maximum", () => {
  expect(resolveLimits({ maxTimeoutMs: 1000 }).execTimeoutMs).toBe(1000);
  expect(() => resolveLimits({ maxTimeoutMs: 1000, execTimeoutMs: 1001 })).toThrow("above --max-timeout-ms");
});
