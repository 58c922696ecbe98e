import { check } from "@guestwire/testing/fuzz";
import fc from "fast-check";
import { expect, test } from "vitest";
import { failureOf, open, sh, sharedAgent } from "../../fixtures/guest.ts";
import { LineBuffer } from "./lines.ts";

const agent = sharedAgent();

async function all<T>(source: AsyncIterable<T>): Promise<T[]> {
  const items: T[] = [];
  for await (const item of source) items.push(item);
  return items;
}

test("the lines are the same however the bytes are divided", () => {
  const texts = fc.string({ unit: fc.constantFrom("a", "é", "😀", "\n", "\r\n", "\rb") });
  check(
    fc.property(texts, fc.integer({ min: 1, max: 7 }), (text, size) => {
      const [bytes, buffer, lines] = [Buffer.from(text), new LineBuffer(), [] as string[]];
      for (let at = 0; at < bytes.length + size; at += size) {
        if (at < bytes.length) buffer.add(bytes.subarray(at, at + size));
        else buffer.breakOff();
        for (let line = buffer.take(100); line !== undefined; line = buffer.take(100)) lines.push(line);
      }
      expect(lines).toEqual(text === "" ? [] : text.replace(/\r?\n$/, "").split(/\r?\n/));
    }),
  );
});

test("both streams come by default, and neither's line is torn by the other", async () => {
  const child = await (await open(agent.target)).spawnShell("printf a; echo err >&2; read go; printf 'b\\r\\n\\nlast'");
  for await (const line of child.lines()) {
    expect(line).toBe("err");
    break;
  }
  await child.stdin.close();
  expect(await all(child.lines())).toEqual(["ab", "", "last"]);
});

test("leaving a loop drops no line", async () => {
  const child = await (await open(agent.target)).spawn(sh("printf '1\\n2\\n3\\n'"));
  for await (const _ of child.lines({ stream: "stdout" })) break;
  expect(await all(child.lines({ stream: "stdout" }))).toEqual(["2", "3"]);
});

const NOISY = sh("head -c 20000000 /dev/zero >&2; echo done");

test("a stream that nobody reads does not block the other, and its loss is reported", async () => {
  const child = await (await open(agent.target)).spawn(NOISY);
  expect(await all(child.lines({ stream: "stdout" }))).toEqual(["done"]);
  await expect(all(child.stderr)).rejects.toMatchObject({
    code: "EXPIRED",
    message: expect.stringContaining("by line"),
  });
});

test("a stream that is being read loses nothing", async () => {
  const child = await (await open(agent.target)).spawn(NOISY);
  const [lines, chunks] = await Promise.all([all(child.lines({ stream: "stdout" })), all(child.stderr)]);
  expect([lines, Buffer.concat(chunks).length]).toEqual([["done"], 20_000_000]);
});

test("a line without end is refused, and not held", async () => {
  await using child = await (await open(agent.target)).spawn(sh("cat /dev/zero"));
  expect(await failureOf(all(child.lines({ maxLineLength: 100_000 })))).toEqual({ code: "QUOTA_EXCEEDED" });
  expect(() => child.lines({ stream: "out" })).toThrow("give one of stdout, stderr");
});
