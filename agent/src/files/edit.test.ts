import * as fs from "node:fs";
import { join } from "node:path";
import { folderForTest } from "@guestwire/testing/scoped";
import { afterEach, describe, expect, test, vi } from "vitest";
import { Budget } from "../memory/budget.ts";
import { edit } from "./edit.ts";
import { PathAccess } from "./path-access.ts";
import { StagedFile } from "./staged-file.ts";
import { stat } from "./stat.ts";

const MiB = 1024 * 1024;
afterEach(() => void vi.restoreAllMocks());

function fileWith(content) {
  const folder = folderForTest();
  const path = join(folder, "file");
  fs.writeFileSync(path, content);
  const access = new PathAccess("edit", path, undefined, new Budget(MiB));
  const replace = (old, replacement, options = {}) =>
    edit(access, { old: Buffer.from(old), new: Buffer.from(replacement), all: false, ifVersion: "", ...options });
  return { folder, path, access, replace, text: () => fs.readFileSync(path, "utf8") };
}

test.each([
  ["a\nb\na a\n", "a", "old occurs 3 times, on lines 1, 3; give more of the text around it, or set all"],
  ["x\na\nb\na\nb", "a\nb", "2 times, on lines 2, 4;"],
  [`${"\n".repeat(70_000)}${"a\n".repeat(12)}`, "a", /12 times, on lines 70001, .* 70010 and later;/],
  ["a\r\nb\r\n", "a\nb", "the file has CRLF line ends, and old has LF"],
  ["a\nb\n", "a\r\nb", "old has CRLF line ends, and the file has none"],
  [Buffer.from("\ufeffab", "utf16le"), "ab", "the file seems to be UTF-16"],
  ["", "a", "old is not in the file; it must match exactly"],
])("a refusal says why (%#)", async (content, old, reason) => {
  await expect(fileWith(content).replace(old, "")).rejects.toThrow(reason);
});

test("a file many times larger than the budget is edited, and keeps its holes", async () => {
  const { path, access, replace } = fileWith("first");
  fs.truncateSync(path, 16 * MiB - 2);
  fs.appendFileSync(path, "old last");
  await replace("old", "newer");
  const content = fs.readFileSync(path);
  expect([content.length, String(content.subarray(0, 5)), String(content.subarray(-10))]).toEqual([
    16 * MiB + 8,
    "first",
    "newer last",
  ]);
  expect([fs.statSync(path).blocks * 512 < MiB, access.budget.used]).toEqual([true, 0]);
});

describe.each([
  ["a file that is exchanged", false],
  ["a file that is written in place", true],
])("another program's change of %s, once the new content is ready", (_, isLinked) => {
  function overtaken(times) {
    const file = fileWith("0 old");
    if (isLinked) fs.linkSync(file.path, join(folderForTest(), "other"));
    const { commitOver } = StagedFile.prototype;
    let changes = 0;
    vi.spyOn(StagedFile.prototype, "commitOver").mockImplementation(function (...args) {
      if (changes < times) fs.writeFileSync(file.path, `${++changes} old`);
      return commitOver.apply(this, args);
    });
    return file;
  }

  test("is kept, and the edit is made on top of it", async () => {
    const { folder, replace, text } = overtaken(2);
    await replace("old", "new");
    expect([text(), fs.readdirSync(folder)]).toEqual(["2 new", ["file"]]);
  });

  test("ends an edit that asks for a version", async () => {
    const { access, replace, text } = overtaken(1);
    const { version } = await stat(access, true);
    await expect(replace("old", "new", { ifVersion: version })).rejects.toMatchObject({
      facts: { field: "if_version" },
    });
    expect(text()).toBe("1 old");
  });

  test("ends any edit if it comes every time", async () => {
    const { folder, replace, text } = overtaken(Infinity);
    await expect(replace("old", "new")).rejects.toMatchObject({ code: "INTERRUPTED" });
    expect([text(), fs.readdirSync(folder)]).toEqual(["8 old", ["file"]]);
  });
});
