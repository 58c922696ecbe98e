import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { O_TMPFILE } from "@guestwire/linux";
import { folderForTest } from "@guestwire/testing/scoped";
import { describe, expect, test } from "vitest";
import { Budget } from "../memory/budget.ts";
import { FAILED, PathAccess } from "./path-access.ts";
import { StagedFile } from "./staged-file.ts";

/** Refuses O_TMPFILE with EOPNOTSUPP, as NFS does. Every other call is real. */
class WithoutNamelessFiles extends PathAccess {
  override async attempt(...calls) {
    return calls[0][3] === (O_TMPFILE | calls[0][3]) ? FAILED.EOPNOTSUPP : super.attempt(...calls);
  }
}

describe("on a file system without O_TMPFILE", () => {
  async function stage(exclusive = false) {
    const dir = folderForTest();
    const path = join(dir, "file");
    const file = await StagedFile.create(new WithoutNamelessFiles("write", path, undefined, new Budget(1 << 20)), {
      exclusive,
      createParents: false,
      sync: false,
    });
    await file.write(Buffer.from("new"), 0);
    expect(readdirSync(dir)).toEqual([expect.stringMatching(/^\.guestwire-/)]);
    writeFileSync(path, "old");
    const left = async () => {
      await file.close();
      return [readdirSync(dir), readFileSync(path, "utf8")];
    };
    return { file, left };
  }

  test("the hidden file takes the name", async () => {
    const { file, left } = await stage();
    await file.commit();
    expect(await left()).toEqual([["file"], "new"]);
  });

  test("one that is given up is removed", async () => {
    expect(await (await stage()).left()).toEqual([["file"], "old"]);
  });

  test("an exclusive one replaces nothing", async () => {
    const { file, left } = await stage(true);
    await expect(file.commit()).rejects.toMatchObject({ code: "ALREADY_EXISTS" });
    expect(await left()).toEqual([["file"], "old"]);
  });
});
