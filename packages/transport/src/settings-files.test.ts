import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, describe, expect, test } from "vitest";
import { readEnvFile, readTokenFile } from "./settings-files.ts";

const dir = mkdtempSync(join(tmpdir(), "guestwire-settings-"));
afterAll(() => rmSync(dir, { recursive: true }));

function saved(content) {
  writeFileSync(join(dir, "file"), content);
  return join(dir, "file");
}

describe("env files", () => {
  test.each([
    ["clean", "A=1\nB=two wörds\nC=\n"],
    ["CRLF", "A=1\r\nB=two wörds\r\nC=\r\n"],
    ["a byte-order mark", "\uFEFFA=1\nB=two wörds\nC=\n"],
    ["no last newline", "A=1\nB=two wörds\nC="],
    ["quotes", `A="1"\nB='two wörds'\nC=""\n`],
    ["export", "export A=1\nexport B='two wörds'\nexport C=\n"],
    ["comments and spaces", "# top\n\n A = 1 # one\nB='two wörds' # it's two\nC= # none\n\n"],
    ["a repeated name", "A=0\nB=two wörds\nC=\nA=1\n"],
  ])("%s", (_, content) => {
    expect(readEnvFile(saved(content))).toEqual({ A: "1", B: "two wörds", C: "" });
  });

  test("a quoted value keeps its lines, # and =", () => {
    expect(readEnvFile(saved("KEY=\"a\r\n# b\r\nc=d\"\r\nURL='x#y'\r\nSUM=a=b"))).toEqual({
      KEY: "a\n# b\nc=d",
      URL: "x#y",
      SUM: "a=b",
    });
  });

  test.each([
    ["A=1\nsecret\n", /line 2: expected NAME=value/],
    ["A=1\nB='secret\nC=3\n", /line 2: the value opens with ' and must end with it/],
    ["B='secret\nC='3'\n", /line 1: the value opens with ' and must end with it/],
    ["A=sec#ret\n", /line 1: # may be part of the value/],
    ["A-B=secret\n", /line 1: "A-B" is not a variable name/],
    [Buffer.from("\uFEFFA=secret\n", "utf16le"), /not UTF-8/],
    [Buffer.from("A=secret\n", "utf16le"), /NUL bytes/],
  ])("refuses %j without quoting the value", (content, message) => {
    expect(() => readEnvFile(saved(content))).toThrow(message);
    expect(() => readEnvFile(saved(content))).not.toThrow(/sec#?ret/);
  });

  test("names a missing file", () => {
    expect(() => readEnvFile(join(dir, "absent"))).toThrow(/cannot read env file .*absent: ENOENT/);
  });
});

describe("token files", () => {
  test.each(["s3cret==", "s3cret==\n", "s3cret==\r\n", "\uFEFFs3cret==\r\n\r\n", " s3cret== \n"])("%j", (content) => {
    expect(readTokenFile(saved(content))).toBe("s3cret==");
  });

  test.each([
    ["\n", /is empty/],
    ["s3cret\nother\n", /more than one line/],
    ['"s3cret"\n', /quotes/],
    ["export GUESTWIRE_TOKEN=s3cret\n", /sets a variable/],
    ["Bearer s3cret\n", /a space/],
    ["s3crét\n", /ASCII/],
  ])("refuses %j without quoting it", (content, message) => {
    expect(() => readTokenFile(saved(content))).toThrow(message);
    expect(() => readTokenFile(saved(content))).not.toThrow(/s3cr/);
  });
});
