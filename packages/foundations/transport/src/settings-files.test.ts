import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { check, textOf } from "@guestwire/testing/fuzz";
import fc from "fast-check";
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
    ["A: sec#ret\n", /line 1: expected NAME=value/],
    ["set A=secret\n", /line 1: expected NAME=value/],
    ["A=“secret”\n", /line 1: the value is in curly quotes/],
    ["A=sec#ret\n", /line 1: # may be part of the value/],
    ["A-B=secret\n", /line 1: "A-B" is not a variable name/],
    [Buffer.from("\uFEFFA=secret\n", "utf16le"), /not UTF-8/],
    [Buffer.from("A=secret\n", "utf16le"), /NUL bytes/],
  ])("refuses %j without quoting the value", (content, message) => {
    expect(() => readEnvFile(saved(content))).toThrow(message);
    expect(() => readEnvFile(saved(content))).not.toThrow(/sec#?ret/);
  });

  test("any variables read the same however they were saved", () => {
    const words = textOf("a", " ", "=", "#", "$B", "\n", "é", "'", '"', "\\", "export C=1", "\t");
    const quotesFor = (value) =>
      [!/^[\s'"`“”„‘’]|\s$|[#\n]/.test(value) && "", !value.includes("'") && "'", !/["\\]/.test(value) && '"'].filter(
        (quote) => quote !== false,
      );
    const entry = fc.record({
      before: fc.constantFrom("", "export ", "  ", "\n# it's a comment\n"),
      name: fc.constantFrom("A", "b_1", "export"),
      equals: fc.constantFrom("=", " = "),
      value: words.map((value) => value.replace(/[\0\r]/g, "")).filter((value) => quotesFor(value).length > 0),
      style: fc.nat(),
      after: fc.constantFrom("", " ", " # a comment", " # the 'old' \"one\""),
    });
    const saving = fc.tuple(fc.constantFrom("", "\uFEFF"), fc.constantFrom("\n", "\r\n"), fc.nat(2));
    check(
      fc.property(fc.array(entry), saving, (entries, [mark, end, last]) => {
        const lines = entries.map(({ before, name, equals, value, style, after }) => {
          const quote = quotesFor(value)[style % quotesFor(value).length];
          return before + name + equals + quote + value + quote + after;
        });
        expect(readEnvFile(saved(mark + (lines.join("\n") + "\n".repeat(last)).replaceAll("\n", end)))).toEqual(
          Object.fromEntries(entries.map(({ name, value }) => [name, value])),
        );
      }),
      1000,
    );
  });

  test("any text gives variables with good names, or an error that names the file", () => {
    check(
      fc.property(textOf("A", "=", "A=", "'", '"', "`", "#", "\n", ": ", "export ", "\\", "-"), (text) => {
        let names = [];
        try {
          names = Object.keys(readEnvFile(saved(text)));
        } catch (error) {
          expect(error.message).toMatch(/^(cannot read )?env file /);
        }
        for (const name of names) expect(name).toMatch(/^[A-Za-z_]\w*$/);
      }),
      1000,
    );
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
