import { execFileSync } from "node:child_process";
import { folderForTest } from "@guestwire/testing/scoped";
import { expect, test, vi } from "vitest";
import { open, sharedAgent } from "../../../fixtures/guest.ts";

const refuse = vi.hoisted(() => vi.fn(() => Promise.reject(new Error("this needs Linux"))));
vi.mock("@guestwire/linux", async (original) => ({
  ...(await original()),
  createFiles: refuse,
  makeCalls: refuse,
  readFiles: refuse,
}));
const agent = sharedAgent();

test("a host that has no addon syncs both ways", async () => {
  const { files } = await open(agent.target);
  const cwd = folderForTest();
  const sh = (line) => execFileSync("sh", ["-ec", line], { cwd, encoding: "utf8" });
  sh("mkdir -p from/d; cd from; echo content > d/f; chmod 640 d/f; ln -s d/f link; echo .env > .gitignore; : > .env");
  const both = async () => [
    await files.sync(`${cwd}/from`, "tree"),
    await files.sync("tree", `${cwd}/back`, { direction: "out" }),
  ];
  const all = { sent: [".gitignore", "d/f", "link"], updated: ["d"] };
  expect(await both()).toMatchObject([all, all]);
  const none = { sent: [], updated: [] };
  expect(await both()).toMatchObject([none, none]);
  expect(sh("cat back/link; stat -c %a back/d/f")).toBe("content\n640\n");
  expect(refuse).toHaveBeenCalled();
});
