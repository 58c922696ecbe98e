// The other tests make their archives with our own writer. These were made by umoci 0.4.7 and saved by skopeo 1.9.3.
// The second of their two layers deletes srv/gone and srv/old, adds srv/app's files, and gives srv/tool a capability.
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { contents, jobForTest } from "../../test/sources.ts";
import { find } from "./inodes.ts";
import { readSource } from "./source.ts";

test.each(["oci", "docker"])("an archive in the %s format that other tools have made", async (format) => {
  const path = fileURLToPath(new URL(`../../test/samples/${format}.tar.gz`, import.meta.url));
  const { root, settings } = await readSource(path, "x64", undefined, jobForTest());
  expect(await contents(root)).toEqual({
    etc: "folder",
    "etc/passwd": "app:x:1234:1234::/srv/app:/bin/sh\n",
    srv: "folder",
    "srv/app": "folder",
    "srv/app/own": "mine\n",
    "srv/app/same": "mine\n",
    "srv/caf\xe9": "odd",
    "srv/tool": "ping\n",
  });
  expect(find(root, "srv/app/own")).toMatchObject({ uid: 1234, gid: 1234, mode: 0o4750 });
  expect(find(root, "srv/app/same")).toBe(find(root, "srv/app/own"));
  const capability = Buffer.from(find(root, "srv/tool").attributes.get("security.capability"), "latin1");
  expect(capability.toString("hex")).toBe("0100000280200000000000000000000000000000");
  expect(Object.values(settings).flat().sort()).toEqual(["/srv/app", "PATH=/srv:/bin", "app"]);
});
