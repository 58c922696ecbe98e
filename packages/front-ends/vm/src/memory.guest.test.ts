// Ordinary heavy use must not exhaust a default guest's memory.
import { once } from "node:events";
import { request } from "node:http";
import { json, text } from "node:stream/consumers";
import { dial, parseTarget } from "@guestwire/transport";
import { beforeAll, expect, test } from "vitest";
import { sh } from "../test/guest.ts";
import { guestWithEnoughMemory } from "../test/small-guest.ts";
import type { QemuVM } from "./index.ts";

const MiB = 1 << 20;

const guest = guestWithEnoughMemory();
let vm: QemuVM;
let bystander: Awaited<ReturnType<QemuVM["spawn"]>>;
beforeAll(async () => {
  ({ vm } = guest);
  bystander = await vm.spawn({ command: "sh", args: ["-c", "read go; echo alive"] });
});

test("the guest has 512 MiB", async () => {
  expect(Number(await sh(vm, "awk '/^MemTotal:/ { print $2 }' /proc/meminfo")) * 1024).toBeLessThan(512 * MiB);
});

test("three results of 29 MiB at once, in JSON", async () => {
  const size = 29 * MiB;
  const expected = Buffer.alloc(size).toString("base64");
  const exec = async () => {
    const socket = await dial(parseTarget(vm.target));
    const call = request("http://agent/guestwire.v1.ProcessService/Exec", {
      method: "POST",
      headers: { "content-type": "application/json" },
      createConnection: () => socket,
    }).end(JSON.stringify({ command: "head", args: ["-c", `${size}`, "/dev/zero"], maxOutputBytes: size }));
    const [response] = await once(call, "response");
    const { stdout, message } = await json(response);
    expect({ whole: stdout === expected, message }).toEqual({ whole: true });
  };
  await Promise.all([exec(), exec(), exec()]);
});

test("700 writers whose programs read nothing are each started or refused for the budget", async () => {
  const input = new Uint8Array(MiB);
  const children = [];
  let refused = 0;
  const startSome = async () => {
    for (let count = 0; count < 175; count++) {
      try {
        children.push(await vm.spawn({ command: "sleep", args: ["1000"], stdin: input }));
      } catch (error) {
        expect(error).toMatchObject({ code: "QUOTA_EXCEEDED", detail: { limit: "memory_budget_bytes" } });
        refused++;
      }
    }
  };
  await Promise.all(Array.from({ length: 4 }, startSome));
  expect(children.length).toBeGreaterThan(100);
  expect(refused).toBeGreaterThan(0);
  expect((await vm.stats()).agent.budgetUsedBytes).toBeLessThanOrEqual(vm.info.limits.memoryBudgetBytes);
  while (children.length > 0) {
    const records = await Promise.all(children.splice(0, 8).map((child) => child.cancel()));
    expect(records.filter(({ status }) => status !== "cancelled")).toEqual([]);
  }
});

test("a program that ran through all of that is still there", async () => {
  await bystander.stdin.getWriter().write("\n");
  expect(await text(bystander.stdout)).toBe("alive\n");
});
