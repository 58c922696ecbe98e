import { execFileSync } from "node:child_process";
import { folderForTest } from "@guestwire/testing/scoped";
import { expect, test, vi } from "vitest";
import { open, sharedAgent } from "../../../fixtures/guest.ts";

const refuse = vi.hoisted(() => vi.fn(() => Promise.reject(new Error("this needs Linux"))));
vi.mock("@guestwire/linux", async (original) => ({ ...(await original()), createFiles: refuse, readFiles: refuse }));
const agent = sharedAgent();

test("a host that has no addon copies small files both ways", async () => {
  const { files } = await open(agent.target);
  const cwd = folderForTest();
  const sh = (line) => execFileSync("sh", ["-ec", line], { cwd, encoding: "utf8" });
  sh("mkdir from; echo content > from/f; chmod 640 from/f; touch -d @1000 from/f");
  await files.copyIn(`${cwd}/from`, "tree", { recursive: true });
  await files.copyOut("tree", `${cwd}/back`, { recursive: true });
  expect([sh("cd back; ls -A; cat f; stat -c '%a %Y' f"), refuse.mock.calls.length]).toEqual([
    "f\ncontent\n640 1000\n",
    2,
  ]);
});
