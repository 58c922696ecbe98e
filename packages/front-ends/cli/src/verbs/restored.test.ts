import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { runCli } from "@guestwire/testing";
import { agentForTest } from "@guestwire/testing/scoped";
import { expect, test } from "vitest";

test("it prints the new instance id, and sets the token", async () => {
  const { target, dir } = await agentForTest();
  const tokenFile = join(dir, "token");
  writeFileSync(tokenFile, "the-clone's-own\r\n");
  const restored = await runCli(["restored", "--target", target, "--new-token-file", tokenFile]);
  const health = await runCli(["health", "--target", target, "--token-file", tokenFile, "--json"]);
  const { instanceId, firstInstanceId } = JSON.parse(health.stdout);
  expect(restored).toMatchObject({ code: 0, stdout: `${instanceId}\n` });
  expect(instanceId).not.toBe(firstInstanceId);
  expect(await runCli(["health", "--target", target])).toMatchObject({
    code: 125,
    stderr: expect.stringMatching(/token/),
  });
});
