import { expect, test } from "vitest";
import { joinFrames } from "./join-frames.ts";

const HEADER = ".".repeat(9);
const bytesOf = (text) => new TextEncoder().encode(text);
const textOf = (bytes) => new TextDecoder().decode(bytes);

test("frames that only a header parts are joined, and another stream's bytes between them are left alone", () => {
  const text = ["ab", "cde", "f", "X", "gh", "i"].join(HEADER);
  const read = bytesOf(text);
  const frame = (data) => read.subarray(text.indexOf(data), text.indexOf(data) + data.length);
  const nextRead = bytesOf(`${text}${HEADER}jk`).subarray(-2);
  const joined = joinFrames([...["ab", "cde", "f", "gh", "i"].map(frame), nextRead]);
  expect(joined.map(textOf)).toEqual(["abcdef", "ghi", "jk"]);
  expect(textOf(frame("X"))).toBe("X");
});
