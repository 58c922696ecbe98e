import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { DEFAULT_LIMITS } from "@guestwire/protocol";
import { check, textOf } from "@guestwire/testing/fuzz";
import { folderForTest } from "@guestwire/testing/scoped";
import fc from "fast-check";
import { expect, test } from "vitest";
import { resolveLimits } from "./limits.ts";
import { readInvocation } from "./read.ts";
import { flagName, SETTINGS } from "./schema.ts";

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

test("default variables add up over the sources, keep their commas, and are not shown in an error", () => {
  const file = config('{"env": ["A=1,2", "B=file"]}');
  expect(readInvocation(["--config", file, "--env", "B=x,y"], {}).settings.env).toEqual(["A=1,2", "B=file", "B=x,y"]);
  expect(() => readInvocation(["--env", "A=secret", "--env", "B"], {})).toThrow(
    /^--env is not valid: give NAME=VALUE$/,
  );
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
  expect(() => readInvocation(["--config", config("listen = 1")], {})).toThrow(/agent\.json is not JSON/);
  expect(() => readInvocation(["--window-bytes", "4M"], {})).toThrow('--window-bytes is "4M": give a whole number');
  expect(() => readInvocation(["--disable", "exec,shell"], {})).toThrow("give some of exec, files, tunnel");
});

test("a small guest gets limits that fit its budget, and a large one the standard ones", () => {
  expect(resolveLimits({}, 8 * 2 ** 30)).toEqual(DEFAULT_LIMITS);
  const small = resolveLimits({}, 256 * 2 ** 20);
  expect(small).toMatchObject({ memoryBudgetBytes: 64 * 2 ** 20, maxExecStdinBytes: 16 * 2 ** 20, maxRunning: 292 });
  expect(small.maxMessageBytes).toBeGreaterThan(((small.maxExecStdinBytes + small.maxScriptBytes) * 4) / 3);
});

test("a default may not pass its maximum", () => {
  expect(resolveLimits({ maxTimeoutMs: 1000 }).execTimeoutMs).toBe(1000);
  expect(() => resolveLimits({ maxTimeoutMs: 1000, execTimeoutMs: 1001 })).toThrow("above --max-timeout-ms");
});

test.each([
  ["UTF-16", Buffer.from('\ufeff{"user": "a"}', "utf16le"), /agent.json: it is not UTF-8/],
  ["Windows-1252", Buffer.from('{"workspace": "/caf\xe9"}', "latin1"), /agent.json: it is not UTF-8/],
  ["a comment", '{\n// the user\n"user": "a"}', /agent.json is not JSON .*no comment/s],
  ["a last comma", '{"user": "a",}', /no comma after the last entry/],
  ["curly quotes", "{“user”: “a”}", /straight double quotes/],
])("a config file with %s is refused, with the cause", (_, content, message) => {
  expect(() => readInvocation(["--config", config(content)], {})).toThrow(message);
});

test("variables from a file with CRLF read the same", () => {
  const env = { TOKEN: "s3cret", WORKSPACE: "/work", MAX_RUNNING: "3", MANAGE_GUEST: "true", CONFIG: config("{}") };
  const read = (end) =>
    readInvocation([], Object.fromEntries(Object.entries(env).map(([k, v]) => [`GUESTWIRE_AGENT_${k}`, v + end])));
  expect(read("\r")).toEqual(read(""));
});

test("any value of any setting gives whole limits, or an error that names a setting", () => {
  const path = config("");
  const value = fc.oneof(fc.jsonValue({ maxDepth: 1 }), fc.nat(), textOf("1", "0", ",", "files", "true", "-", "e"));
  check(
    fc.property(fc.constantFrom(...Object.keys(SETTINGS)), value, (name, given) => {
      writeFileSync(path, JSON.stringify({ [name]: given }));
      let limits = {};
      try {
        limits = resolveLimits(readInvocation(["--config", path], {}).settings);
      } catch (error) {
        expect(error.message).toMatch(new RegExp(`^"${name}" in |--${flagName(name)} `));
      }
      expect(Object.values(limits).filter((limit) => !Number.isSafeInteger(limit) || limit < 0)).toEqual([]);
    }),
    1000,
  );
});
