import { mkdirSync, realpathSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { folderForTest } from "@guestwire/testing/scoped";
import { expect, test } from "vitest";
import { failureOf, open, sharedAgent } from "../../fixtures/guest.ts";

const agent = sharedAgent();

test("a search fetches a page only when it is wanted, and can be awaited too", async () => {
  const { files } = await open(agent.target);
  const folder = folderForTest();
  mkdirSync(join(folder, "z"));
  for (const name of ["a", "b"]) writeFileSync(join(folder, name), "");
  const found = files.find(folder, { glob: "?", type: "file", pageSize: 1 });
  const paths = [];
  for await (const { path } of found) {
    paths.push(path);
    writeFileSync(Buffer.from(`${folder}/z/\xe9`, "latin1"), "");
  }
  expect(paths).toEqual(["a", "b", "z/\ufffd"]);
  expect([...(await found)[2].pathBytes]).toEqual([0x7a, 0x2f, 0xe9]);
});

test("a path that is not UTF-8 is given as bytes or refused, and never as another file's path", async () => {
  const { files } = await open(agent.target);
  const folder = realpathSync(folderForTest());
  const odd = Buffer.concat([Buffer.from(`${folder}/a`), Buffer.of(0xe9)]);
  writeFileSync(odd, "");
  writeFileSync(`${folder}/b\ufffd`, "");
  symlinkSync(odd, `${folder}/link`);
  for (const call of [() => files.glob(`${folder}/a*`), () => files.realpath(`${folder}/link`)])
    expect(await failureOf(call())).toMatchObject({ code: "INVALID_ARGUMENT", field: "bytes" });
  expect(await files.glob(`${folder}/a*`, { bytes: true })).toEqual([Uint8Array.from(odd)]);
  expect([...(await files.realpath(`${folder}/link`, { bytes: true }))]).toEqual([...odd]);
  expect(await files.glob(`${folder}/b*`)).toEqual([`${folder}/b\ufffd`]);
});

test("a folder whose name is a byte order mark is searched and watched like any other", async () => {
  const { files } = await open(agent.target);
  const folder = folderForTest();
  mkdirSync(`${folder}/\ufeff`);
  const watch = await files.watch(folder, { recursive: true });
  writeFileSync(Buffer.concat([Buffer.from(`${folder}/\ufeff/`), Buffer.of(0xe9)]), "");
  expect(await files.find(folder, { type: "file" })).toMatchObject([{ path: "\ufeff/\ufffd" }]);
  expect((await watch.next()).value).toMatchObject({ type: "created", path: "\ufeff/\ufffd" });
});

test("an option that would mean no condition at all is refused", async () => {
  const { files } = await open(agent.target);
  for (const options of [{ depth: 0 }, { glob: [] }, { type: "folder" }])
    expect(() => files.find(".", options)).toThrow(`${Object.keys(options)} is `);
  expect(await failureOf(files.write("a", "", { ifVersion: "" }))).toMatchObject({ field: "ifVersion" });
  expect(await failureOf(files.edit("a", { old: "a" }))).toMatchObject({ code: "INVALID_ARGUMENT", field: "new" });
});
