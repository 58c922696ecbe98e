// Tests which attributes a file keeps when its content is replaced, and when it moves to another file system.
import { execFileSync } from "node:child_process";
import { chmodSync, closeSync, mkdtempSync, openSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileCall, makeCalls } from "@guestwire/linux";
import { folderForTest } from "@guestwire/testing/scoped";
import { describe, expect, onTestFinished, test } from "vitest";
import { Budget } from "../memory/budget.ts";
import { move } from "./move.ts";
import { PathAccess } from "./path-access.ts";
import { StagedFile } from "./staged-file.ts";

const ACL = "system.posix_acl_access";
/** An ACL in the kernel's binary form: the owner and user 61234 may read and write, and nobody else may. */
const ONE_MORE_USER = Buffer.from(
  "0200000001000600ffffffff0200060032ef000004000000ffffffff10000600ffffffff20000000ffffffff",
  "hex",
);
const isRoot = process.getuid() === 0;
const sh = (cwd, line) => execFileSync("sh", ["-ec", line], { cwd, encoding: "latin1" });
const placeOf = (path, user?) => new PathAccess("test", path, user, new Budget(1 << 24));

async function setAttribute(path, name, value) {
  const fd = openSync(path, "r");
  expect(await makeCalls([fileCall.setAttribute(fd, name, Buffer.from(value))], undefined, "stop")).toEqual([0]);
  closeSync(fd);
}

async function attribute(path, name) {
  const room = Buffer.alloc(256);
  const [length] = await makeCalls([fileCall.getAttribute(path, name, room)], undefined, "stop");
  return length < 0 ? undefined : room.subarray(0, length);
}

async function write(path, content, user?, meanwhile = () => {}) {
  const file = await StagedFile.create(placeOf(path, user), { createParents: false, exclusive: false, sync: false });
  await file.write(Buffer.from(content), 0);
  meanwhile();
  await file.commit().finally(() => file.close());
}

describe("replacing a file", () => {
  test("keeps its ACL, attributes, owner and mode, and is still one step", async () => {
    const dir = folderForTest();
    const path = join(dir, "file");
    sh(dir, `echo old > file; ${isRoot ? "chown 61235:61236 file;" : ""} chmod 600 file`);
    await setAttribute(path, ACL, ONE_MORE_USER);
    await setAttribute(path, "user.note", "kept");
    const { mode, uid, gid } = statSync(path);
    const reader = openSync(path, "r");
    await write(path, "new");
    expect([readFileSync(path, "utf8"), readFileSync(reader, "utf8")]).toEqual(["new", "old\n"]);
    closeSync(reader);
    expect(statSync(path)).toMatchObject({ mode, uid, gid });
    expect([await attribute(path, ACL), String(await attribute(path, "user.note"))]).toEqual([ONE_MORE_USER, "kept"]);
  });

  test("does not give it its directory's default ACL, nor the mode that it had when the write began", async () => {
    const dir = folderForTest();
    const path = join(dir, "file");
    sh(dir, "echo old > file; chmod 644 file");
    await setAttribute(dir, "system.posix_acl_default", ONE_MORE_USER);
    await write(path, "new", undefined, () => chmodSync(path, 0o640));
    expect([await attribute(path, ACL), statSync(path).mode & 0o777]).toEqual([undefined, 0o640]);
  });

  test.runIf(isRoot)("as the user whom its ACL lets in, leaves it its owner's", async () => {
    const dir = folderForTest();
    const path = join(dir, "file");
    sh(dir, "chmod 1777 .; echo the old content > file");
    await setAttribute(path, ACL, ONE_MORE_USER);
    await write(path, "new", { uid: 61234, gid: 61234, groups: [] });
    expect([sh(dir, "cat file; stat -c ' %u' file; ls -A"), await attribute(path, ACL)]).toEqual([
      "new 0\nfile\n",
      ONE_MORE_USER,
    ]);
  });

  test("in place, by several writers at once, leaves one whole content", async () => {
    const dir = folderForTest();
    sh(dir, ": > file; ln file other");
    const contents = Array.from({ length: 8 }, (_, index) => String(index).repeat((index + 1) * 300_000));
    await Promise.all(contents.map((content) => write(join(dir, "file"), content)));
    expect(contents.includes(readFileSync(join(dir, "other"), "utf8"))).toBe(true);
  });
});

describe.runIf(statSync("/dev/shm").dev !== statSync(tmpdir()).dev)("a move to another file system", () => {
  const checkMatches = (dir) =>
    sh(dir, "find . -printf '%p %y %m %U:%G %T@ %l\\n' -type f -printf '%p %n\\n' -exec cksum {} + | sort");
  function twoFolders() {
    const other = mkdtempSync("/dev/shm/guestwire-test-");
    onTestFinished(() => rmSync(other, { recursive: true }));
    return [folderForTest(), other];
  }

  test("keeps everything about a tree, and removes the source", async () => {
    const [here, there] = twoFolders();
    sh(
      here,
      `mkdir -p tree/a/empty; cd tree; seq 100000 > a/file; ln a/file hard; ln -s nowhere link; mkfifo -m 666 fifo
      echo x > "$(printf '\\377')"; truncate -s 20M holed; echo end >> holed; chmod 2750 a; ${isRoot ? "chown -h 61235:61236 a link hard" : ""}`,
    );
    await setAttribute(join(here, "tree/hard"), ACL, ONE_MORE_USER);
    const before = checkMatches(join(here, "tree"));
    const source = placeOf(join(here, "tree"));
    await move(source, join(there, "moved"), false);
    expect([readdirSync(here), readdirSync(there), checkMatches(join(there, "moved"))]).toEqual([
      [],
      ["moved"],
      before,
    ]);
    expect(await attribute(join(there, "moved/hard"), ACL)).toEqual(ONE_MORE_USER);
    expect(statSync(join(there, "moved/holed")).blocks).toBeLessThan(8192);
    expect(source.budget.used).toBe(0);
  });

  test("replaces and refuses as a rename does, and a refusal leaves both sides as they were", async () => {
    const [here, there] = twoFolders();
    sh(here, "echo new > file; mkdir tree; : > tree/x");
    sh(there, "echo old > file; mkdir full; : > full/y");
    const moving = (from, to, exclusive = false) => move(placeOf(join(here, from)), join(there, to), exclusive);
    await expect(moving("file", "file", true)).rejects.toMatchObject({ code: "ALREADY_EXISTS" });
    await expect(moving("file", "full")).rejects.toMatchObject({ facts: { errno: "EISDIR" } });
    await expect(moving("tree", "full")).rejects.toMatchObject({ facts: { errno: "ENOTEMPTY" } });
    await moving("file", "file");
    expect([sh(here, "find . | sort"), sh(there, "ls -A; cat file")]).toEqual([
      ".\n./tree\n./tree/x\n",
      "file\nfull\nnew\n",
    ]);
  });

  test("of a source that changes during the copy is INTERRUPTED, and loses nothing", async () => {
    const [here, there] = twoFolders();
    sh(here, "echo one > log");
    const [SET_SIZE] = fileCall.setSize(0, 0);
    /** Appends to the source file just as the move finishes copying it. */
    class Busy extends PathAccess {
      override at(path) {
        return new Busy(this.action, path, undefined, this.budget);
      }
      override attempt(...calls) {
        if (calls[0][0] === SET_SIZE) sh(here, "echo two >> log");
        return super.attempt(...calls);
      }
    }
    const source = new Busy("move", join(here, "log"), undefined, new Budget(1 << 24));
    await expect(move(source, join(there, "log"), false)).rejects.toMatchObject({ code: "INTERRUPTED" });
    expect([sh(here, "cat log"), readdirSync(there)]).toEqual(["one\ntwo\n", []]);
  });
});
