import { expect, test } from "vitest";
import { parseEnvironment } from "./system-environment.ts";

const parse = (text) => Object.fromEntries(parseEnvironment(Buffer.from(text)));

test.each([
  ["A=b c", { A: "b c" }],
  ['A="b c"\nB=\'d"e\'\nC=', { A: "b c", B: 'd"e', C: "" }],
  ["  export A=b  # why\n# B=c\\\nC=d", { A: "b", C: "d" }],
  ['A="b#c" # why', { A: "b#c" }],
  ["A=$HOME/`x`", { A: "$HOME/`x`" }],
  ["A=b\\\nc", { A: "bc" }],
  ["\ufeffA=à\r\nB=c\rC=d\r\n", { A: "à", B: "c", C: "d" }],
  ["not a line\n1A=b\nA B=c\n=d\nN=\0\nOK=1", { OK: "1" }],
])("%j", (text, variables) => expect(parse(text)).toEqual(variables));

test("a value that is not UTF-8 keeps its bytes", () => {
  expect(parse(Buffer.from("A=\xff", "latin1"))).toEqual({ A: Buffer.of(0xff) });
});
