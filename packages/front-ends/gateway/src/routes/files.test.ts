import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { sharedGateway } from "../../fixtures/gateway.ts";

const t = sharedGateway();
const write = (body) => t.gateway.call("POST", "/v1/guests/box/fs/write", { text: "", ...body });

test("a missing folder is answered with this route's own option", async () => {
  expect(JSON.stringify((await write({ path: "missing/file" })).body)).toContain("set mkdir");
});

test("~ is the home that commands have, and no folder's name", async () => {
  expect((await write({ path: "~/a/note", mkdir: true, mode: 0o600 })).status).toBe(200);
  expect(readdirSync(t.agent.workspace)).not.toContain("~");
  expect(statSync(join(t.agent.workspace, "a/note")).mode & 0o777).toBe(0o600);
});
