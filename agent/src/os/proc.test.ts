import { spawn } from "node:child_process";
import { once } from "node:events";
import { check } from "@guestwire/testing/fuzz";
import fc from "fast-check";
import { expect, test } from "vitest";
import { parseStat, readStat, signalProcess } from "./proc.ts";

test("no process name can shift the fields after it", () => {
  check(
    fc.property(fc.string({ unit: fc.constantFrom(")", "(", " ", "Z", "1", "\n"), maxLength: 15 }), (name) => {
      const line = `42 (${name}) S 7 8 9 0 -1 4194304 1 0 0 0 0 0 0 0 20 0 1 0 12345 99 1 777 0\n`;
      expect(parseStat(line)).toEqual({
        pid: 42,
        name,
        parent: 7,
        group: 8,
        session: 9,
        startTime: 12345,
        tag: 777,
        onlyForked: false,
        dead: false,
      });
    }),
  );
});

test("a pid with another start time is a stranger, and is not signalled", async () => {
  const child = spawn("sleep", ["60"]);
  const stat = readStat(child.pid);
  expect(signalProcess({ ...stat, startTime: stat.startTime - 1 }, 9)).toBe(false);
  expect(signalProcess(stat, 15)).toBe(true);
  expect(await once(child, "exit")).toEqual([null, "SIGTERM"]);
});
