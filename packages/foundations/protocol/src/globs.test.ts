import { expect, test } from "vitest";
import { Globs } from "./globs.ts";

const bytes = (text: string): string => Buffer.from(text).toString("latin1");
const list = (...globs: string[]): Globs => Globs.ofList(globs.map(bytes), (glob) => glob.slice(0, 20));

test.each<[glob: string, matched: string[], others: string[]]>([
  ["*.ts", ["a.ts", ".ts", "src/deep/a.ts", "a\n.ts"], ["a.tsx", "a.ts/b"]],
  ["src/*.ts", ["src/a.ts"], ["src/deep/a.ts", "lib/src/a.ts"]],
  ["./a", ["a"], ["b/a"]],
  ["/a", ["a"], ["b/a"]],
  ["src/**/a", ["src/a", "src/x/y/a", "src/.x/a"], ["a", "src/xa"]],
  ["src/**", ["src/a", "src/a/b"], ["src"]],
  ["a**b", ["ab", "axxb"], ["a/b"]],
  ["?", ["a", "é", "😀"], ["ab"]],
  ["[a-cé]x", ["bx", "éx"], ["dx", "èx"]],
  ["[!a-c]", ["d", "é"], ["a"]],
  ["[]-]", ["]", "-"], ["a"]],
  ["[{,]a}", ["{a}", ",a}"], ["a"]],
  ["[a", ["[a"], ["a"]],
  ["{a,b{c,},d/e}.x", ["a.x", "q/bc.x", "b.x", "d/e.x"], ["q/d/e.x", ".x"]],
  ["{a}{b,c", ["{a}{b,c"], ["ab"]],
  ["\\*\\{a,b}\\", ["*{a,b}\\"], ["xa"]],
])("%s matches what it should", (glob, matched, others) => {
  expect([...matched, ...others].filter((path) => list(glob).matches(bytes(path), false))).toEqual(matched);
});

test("a byte that is not UTF-8 is one character, and equals no other", () => {
  expect(list("caf?").matches("caf\xe9", false)).toBe(true);
  expect(list("caf[é\ufffd]").matches("caf\xe9", false)).toBe(false);
  expect(Globs.ofPath("\xe9\xc3\xa9", "").plainNames).toEqual(["\xe9\xc3\xa9"]);
});

test("a slash at the end asks for a directory, at any depth", () => {
  const globs = list("build/");
  expect([globs.matches("a/build", true), globs.matches("a/build", false)]).toEqual([true, false]);
  expect([globs.covers("a/build/b/c", false), globs.covers("a/build", false)]).toEqual([true, false]);
});

test("a directory in which nothing can match is known as such", () => {
  const globs = list("src/*/a");
  expect([globs.below("lib").exhausted, globs.below("src").exhausted]).toEqual([true, false]);
  expect([globs.hasWildcard, globs.below("src").hasWildcard]).toEqual([false, true]);
});

test("a shell's wildcard matches no leading dot, and never . or ..", () => {
  const matched = (glob: string): string[] =>
    ["a", ".a", ".", "..", "x/a", ".x/a", "../a", "/a"].filter((path) => Globs.ofPath(glob, "").matches(path, true));
  expect(["*", ".*", "**/a", "../*", "/*"].map(matched)).toEqual([["a"], [".a"], ["a", "x/a"], ["../a"], ["/a"]]);
});

test("globs that would keep a backtracking matcher busy for years are answered", () => {
  expect(list(`${"*a".repeat(100)}b`).matches("a".repeat(255), false)).toBe(false);
  expect(list(`${"**/a/".repeat(100)}b`).matches(`${"a/".repeat(500)}c`, false)).toBe(false);
  expect(list("[".repeat(60_000)).matches("a", false)).toBe(false);
});

test.each([
  ["", "is empty"],
  ["../a", 'has ".."'],
  ["[[:digit:]]", "named class"],
  ["{a,b}".repeat(64), "too large"],
  [`${"{a,".repeat(5000)}${"}".repeat(5000)}`, "too large"],
  [`${"x".repeat(40_000)}{a,b}`, "too large"],
])("a glob that cannot be used is refused (%#)", (glob, problem) => {
  expect(() => list(glob)).toThrow(problem);
});
