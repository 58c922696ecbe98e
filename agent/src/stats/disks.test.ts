import { check, textOf } from "@guestwire/testing/fuzz";
import fc from "fast-check";
import { expect, test } from "vitest";
import { parseMounts } from "./disks.ts";

/** Escapes a path as the kernel does in its table of mounts: only a space, a tab, a newline and a backslash. */
const escaped = (path) => path.replace(/[ \t\n\\]/g, (each) => `\\${each.charCodeAt(0).toString(8).padStart(3, "0")}`);

test("no name of a mount point or of its source can shift the fields after it", () => {
  const name = textOf("-", " - ", "\\040", "\\", "\t", "1 2 3:4 / /a - b", "\xa0", "a").map(
    (text) => `/${Buffer.from(text.replaceAll("\0", "")).toString("latin1")}`,
  );
  const mount = fc.record({ root: name, path: name, source: name, tags: fc.constantFrom("", " shared:1 master:2") });
  check(
    fc.property(fc.array(mount), (mounts) => {
      const lines = mounts.map(
        ({ root, path, source, tags }, id) =>
          `${id} 1 0:${id} ${escaped(root)} ${escaped(path)} rw${tags} - fuse.a ${escaped(source)} rw\n`,
      );
      expect(parseMounts(lines.join(""))).toEqual(
        mounts.map(({ path }, id) => ({ id: String(id), device: `0:${id}`, path, type: "fuse.a" })),
      );
    }),
    300,
  );
});
