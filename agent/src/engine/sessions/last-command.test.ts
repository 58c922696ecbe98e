import { expect, test } from "vitest";
import { splitLastCommand } from "./last-command.ts";

test.each([
  ["pytest", ["", "", "pytest", ""]],
  ["cd app && npm start\n", ["cd app &&", " ", "npm", " start"]],
  [
    "a | b; X=1 Y='2 3' ./run \"$X;\" 'a && b' >log 2>&1",
    ["a | b;", " X=1 Y='2 3' ", "./run", " \"$X;\" 'a && b' >log 2>&1"],
  ],
  [
    "# it's a comment\nfor x in $(ls); do y; done\nmake \\\n all",
    ["# it's a comment\nfor x in $(ls); do y; done\n", "", "make", " \\\n all"],
  ],
  ["echo a\\ ", ["", "", "echo", " a\\ "]],
])("the last command of %j is found", (line, parts) => {
  expect(Object.values(splitLastCommand(line))).toEqual(parts);
});

test.each([
  "",
  "X=1",
  "a | b",
  "a |\n b",
  "a | # comment\n b",
  "a |& b",
  "a &",
  "a &> log",
  "a;",
  "! a",
  "time a",
  "a # b; c",
  "(a; b)",
  "{ a; b; }",
  "if a; then b; fi",
  "while a; do b; done < file",
  "cat <<END\nb\nEND",
  "a; b $?",
  "a; b `c; d`",
  'a "$(b "c; d")"',
  "a $'\\'; b '",
  "a 'b; c",
  "> log a",
  "[[ $a == 1 && $b == 2 ]]",
  "[[ a ||\n b ]] > log",
])("%j is left as it is", (line) => {
  expect(splitLastCommand(line)).toBeUndefined();
});
