import { appendFileSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { startAgent } from "@guestwire/testing";
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { startServer } from "../../fixtures/server.ts";

let agent;
let server;
let home;
let workspace;
beforeAll(async () => {
  home = mkdtempSync(join(tmpdir(), "guestwire-home-"));
  writeFileSync(join(home, "env"), `HOME=${home}\n`, { mode: 0o600 });
  agent = await startAgent({ args: ["--env-file", join(home, "env")] });
  workspace = agent.workspace;
  server = await startServer(["--target", agent.target], { maxOutput: 1024 });
});
beforeEach(() => {
  for (const name of readdirSync(workspace)) rmSync(join(workspace, name), { recursive: true });
});
afterAll(async () => {
  await server.close();
  await agent.stop();
  rmSync(home, { recursive: true });
});

const call = (tool, input) => server.call(tool, input);

function put(path, content) {
  mkdirSync(dirname(join(workspace, path)), { recursive: true });
  writeFileSync(join(workspace, path), content);
  return path;
}

test("~ is the user's home, and ./~ a file of that name", async () => {
  await call("env_write_file", { path: "~/note", content: "home" });
  await call("env_write_file", { path: "./~", content: "here" });
  expect([readFileSync(join(home, "note"), "utf8"), readdirSync(workspace)]).toEqual(["home", ["~"]]);
  expect((await call("env_read_file", { path: "~/note" })).content).toBe("home");
});

test("text that UTF-8 cannot hold is not written", async () => {
  expect((await call("env_write_file", { path: "file", content: "a\ud83d" })).text).toContain("surrogate");
  expect(readdirSync(workspace)).toEqual([]);
  expect(await call("env_write_file", { path: "file", content: "😀" })).toMatchObject({ bytes: 4 });
});

test("the parts of a file are of one content, though it may grow", async () => {
  const path = join(workspace, "file");
  writeFileSync(path, "a".repeat(4000));
  const first = await call("env_read_file", { path });
  appendFileSync(path, "more");
  const second = await call("env_read_file", { path, offset: first.next_offset });
  expect(second.content).toMatch(/^a+$/);
  writeFileSync(path, "b".repeat(5000));
  expect((await call("env_read_file", { path, offset: second.next_offset })).text).toContain("INTERRUPTED");
});

test.each([
  ["a\nb\nc\n", { start_line: 2, end_line: 2 }, { content: "b\n", next_line: 3, next_offset: 4 }],
  ["a\nb\nc", { start_line: 2, end_line: 9 }, { content: "b\nc", text: "b\nc" }],
  ["\ufeffa\r\nb\r\n", { end_line: 1 }, { content: "\ufeffa\r\n", next_line: 2 }],
  ["", { start_line: 1 }, { content: "" }],
  ["a\nb\n", { start_line: 3 }, { isError: true, text: expect.stringContaining("has 2 lines") }],
  ["a\nb", { start_line: 3 }, { isError: true, text: expect.stringContaining("has 2 lines") }],
  ["a\nb\n", { start_line: 2, end_line: 1 }, { isError: true }],
  ["a\nb\n", { start_line: 2, offset: 1 }, { isError: true }],
  [Buffer.from("a\né\n", "latin1"), { end_line: 1 }, { content: "a\n" }],
  [Buffer.from("a\né\n", "latin1"), { start_line: 2 }, { isError: true, text: expect.stringContaining("latin1") }],
  [Buffer.from("a\né\n", "latin1"), { start_line: 2, encoding: "latin1" }, { content: "é\n" }],
])("the lines of %j are read by %j", async (content, range, answer) => {
  expect(await call("env_read_file", { path: put("file", content), ...range })).toMatchObject(answer);
});

test("a range deep in a large file comes in whole lines, and a very long line in parts", async () => {
  const lines = Array.from({ length: 500_000 }, (_, n) => `line ${n + 1}\n`);
  const path = put("large", `${lines.join("")}${"é".repeat(300)}\nlast\n`);
  const page = await call("env_read_file", { path, start_line: 400_000 });
  expect(page.content).toBe(lines.slice(399_999, page.next_line - 1).join(""));
  expect(page.next_line).toBeGreaterThan(400_010);
  const long = await call("env_read_file", { path, start_line: 500_001 });
  expect([long.next_line, long.text]).toEqual([undefined, expect.stringContaining("line 500001 goes on")]);
  const rest = await call("env_read_file", { path, offset: long.next_offset });
  expect(long.content + rest.content).toBe(`${"é".repeat(300)}\nlast\n`);
});

test.each([
  ["a $1\n\tb", { old: "\tb", new: "$& c" }, "a $1\n$& c", 1],
  ["x x x", { old: "x", new: "", all: true }, "  ", 3],
  ["\ufeffa\r\nb\r\n", { old: "a\nb", new: "a\n1\nb" }, "\ufeffa\r\n1\r\nb\r\n", 1],
  ["a\r\nb\r\n", { old: "a", new: "a\n1" }, "a\r\n1\r\nb\r\n", 1],
  ["a\r\nb\r\n", { old: "a\r\n", new: "a\n" }, "a\nb\r\n", 1],
  ["a\r\nb\nc\n", { old: "b\nc", new: "d\ne" }, "a\r\nd\ne\n", 1],
])("%j is edited by %j", async (before, edit, after, replaced) => {
  expect(await call("env_edit_file", { path: put("file", before), ...edit })).toMatchObject({ replaced });
  expect(readFileSync(join(workspace, "file"), "utf8")).toBe(after);
});

test("an edit that is unclear changes nothing, and one in Latin-1 keeps to it", async () => {
  const path = put("file", Buffer.from("é x x", "latin1"));
  for (const [edit, cause] of [
    [{ old: "x", new: "y" }, "all"],
    [{ old: "z", new: "y" }, "INVALID_STATE"],
    [{ old: "x x", new: "ü" }, "not UTF-8"],
    [{ old: "x x", new: "€", encoding: "latin1" }, "latin1 lacks"],
  ])
    expect(await call("env_edit_file", { path, ...edit })).toMatchObject({
      isError: true,
      text: expect.stringContaining(cause),
    });
  await call("env_edit_file", { path, old: "é", new: "ü", encoding: "latin1" });
  expect(readFileSync(join(workspace, path), "latin1")).toBe("ü x x");
});

test("files are found by glob, depth and type, in pages", async () => {
  for (const path of ["a.py", "src/b.py", "src/c.ts", "node_modules/d.py"]) put(path, "12");
  const paths = async (input) => (await call("env_find", input)).files.map(({ path }) => path);
  expect(await paths({ glob: "*.py" })).toEqual(["a.py", "src/b.py"]);
  expect(await paths({ glob: "*.py", exclude: ["src"] })).toEqual(["a.py", "node_modules/d.py"]);
  expect(await paths({ path: "src/", type: "file" })).toEqual(["src/b.py", "src/c.ts"]);
  expect(await call("env_find", { depth: 1 })).toMatchObject({
    text: "a.py\nsrc/",
    files: [{ size: 2 }, { type: "directory" }],
  });
  expect((await call("env_find", { glob: "d.py" })).text).toBe("nothing matches, outside .git and node_modules");
  expect((await call("env_find", { path: "missing" })).text).toContain("ENOENT");

  const many = Array.from({ length: 40 }, (_, n) => put(`many/${100 + n}`, ""));
  const found = [];
  for (let offset = 0; offset !== undefined; ) {
    const page = await call("env_find", { path: "many", offset });
    found.push(...page.files.map(({ path }) => path));
    offset = page.next_offset;
  }
  expect(found).toEqual(many);
});
