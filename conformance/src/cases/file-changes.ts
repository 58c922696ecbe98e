// Checks the basic behaviour of MakeDirectory, MakeSymlink, SetAttributes, Move, Remove and Batch, and that a change
// which is repeated with the same id is applied only once.
import { randomUUID } from "node:crypto";
import { ErrorCode } from "@guestwire/protocol";
import type { Case } from "../case.ts";
import { expectContent, expectNames, fileCase } from "./support/files.ts";
import { linkTarget } from "./support/paths.ts";
import { UNKNOWN_USER } from "./support/users.ts";

const user = UNKNOWN_USER;

export const fileChanges: Case[] = [
  fileCase("make-directory", ["17.11"], async (t, files, at) => {
    await files.makeDirectory({ path: at("a/b/"), mode: 0o1777, createParents: true });
    await files.makeDirectory({ path: at("a/b"), mode: 0o700, createParents: true });
    t.equal("the modes", await t.run("stat -c %a a a/b; : > file"), "755\n1777\n");
    await t.rejects("one that exists", files.makeDirectory({ path: at("a") }), "ALREADY_EXISTS");
    await t.rejects("over a file", files.makeDirectory({ path: at("file"), createParents: true }), "ALREADY_EXISTS");
    await t.rejects("with no parent", files.makeDirectory({ path: at("x/y") }), "NOT_FOUND");
  }),
  fileCase("links-and-attributes", ["17.11"], async (t, files, at) => {
    await t.run(": > file; mkdir folder");
    const toFile = linkTarget(t, "file");
    for (const target of [linkTarget(t, "nowhere"), toFile])
      await files.makeSymlink({ path: at("link"), target, modifiedAt: { seconds: 5n } });
    await files.setAttributes({ path: at("link"), mode: 0o604 });
    await files.setAttributes({ path: at("file"), modifiedAt: { seconds: 7n } });
    t.equal("the result", await t.run("readlink link; stat -c %Y link; stat -c '%a %Y' file"), `${toFile}\n5\n604 7\n`);
    await t.rejects("a link over a directory", files.makeSymlink({ path: at("folder"), target: toFile }), {
      errno: "EISDIR",
    });
    await expectNames(t, "file", "folder", "link");
  }),
  fileCase("move", ["17.11"], async (t, files, at) => {
    await t.run("printf a > a; printf b > b");
    const request = { path: at("a"), destination: at("b") };
    await t.rejects("an exclusive move", files.move({ ...request, exclusive: true }), {
      code: "ALREADY_EXISTS",
      path: at("b"),
    });
    await files.move(request);
    await expectContent(t, "b", "a");
    await expectNames(t, "b");
  }),
  fileCase("remove", ["17.11"], async (t, files, at) => {
    await t.run(
      'mkdir -p tree/a/b kept; : > kept/file; : > tree/a/b/file; mkfifo tree/fifo; ln -s "$1" tree/link; ln -s "$1" link',
      at("kept"),
    );
    await t.rejects("a full directory", files.remove({ path: at("tree") }), { errno: "ENOTEMPTY" });
    await t.rejects(
      "a path that ends in ..",
      files.remove({ path: at("tree/a/.."), recursive: true }),
      "INVALID_ARGUMENT",
    );
    await t.rejects("a link with a slash", files.remove({ path: at("link/"), recursive: true }), { errno: "ENOTDIR" });
    for (const name of ["tree", "link"]) await files.remove({ path: at(name), recursive: true });
    await t.rejects("what is gone", files.remove({ path: at("tree") }), "NOT_FOUND");
    await files.remove({ path: at("tree"), ignoreMissing: true });
    await t.run("test -e kept/file");
    await expectNames(t, "kept");
  }),
  fileCase("changes-once", ["17.12"], async (t, files, at) => {
    const write = { id: randomUUID(), path: at("a"), data: Buffer.from("first"), exclusive: true };
    const move = { id: randomUUID(), path: at("a"), destination: at("b") };
    const remove = { id: randomUUID(), path: at("b") };
    await Promise.all([files.write(write), files.write(write)]);
    await files.move(move);
    await files.remove(remove);
    await t.run("printf newer > a; printf other > b");
    await Promise.all([files.write(write), files.move(move), files.remove(remove)]);
    t.equal("the files after the repeats", await t.run("cat a b"), "newerother");
    await t.rejects("a used id for another path", files.write({ ...write, path: at("c") }), {
      code: "INVALID_ARGUMENT",
      field: "id",
    });
  }),
  fileCase("change-once-among-many", ["17.12"], async (t, files, at) => {
    await t.run("printf first > pending");
    const move = { id: randomUUID(), path: at("pending"), destination: at("taken") };
    await files.move(move);
    await t.run("printf second > pending");
    const other = () => ({ kind: { case: "setAttributes" as const, value: { id: randomUUID(), path: t.dir } } });
    for (let count = 0; count < 5; count++) await files.batch({ calls: Array.from({ length: 900 }, other) });
    await files.move(move);
    t.equal("the files after the repeat", await t.run("cat taken pending"), "firstsecond");
  }),
  fileCase("change-for-another-instance", ["17.12"], async (t, files, at) => {
    await t.run("printf old > file");
    const stale = () => ({ id: randomUUID(), instanceId: "an-earlier-one", path: at("file") });
    const changes = {
      Write: () => files.write(stale()),
      "a first piece": () => files.write({ ...stale(), more: true }),
      MakeDirectory: () => files.makeDirectory({ ...stale(), path: at("folder") }),
      MakeSymlink: () => files.makeSymlink({ ...stale(), target: at("x") }),
      SetAttributes: () => files.setAttributes({ ...stale(), mode: 0 }),
      Move: () => files.move({ ...stale(), destination: at("moved") }),
      Remove: () => files.remove(stale()),
      Batch: () =>
        files.batch({
          instanceId: "an-earlier-one",
          calls: [{ kind: { case: "write", value: { path: at("file") } } }],
        }),
    };
    for (const [what, change] of Object.entries(changes))
      await t.rejects(what, change(), { code: "INTERRUPTED", field: "instance_id" });
    await expectContent(t, "file", "old");
    await files.remove({ ...stale(), instanceId: t.info.instanceId });
    await expectNames(t);
  }),
  fileCase(
    "as-a-user",
    ["17.13", "17.2"],
    async (t, files, at) => {
      await files.write({ path: at("own/file"), createParents: true, user });
      await files.write({ path: at("own/file"), data: Buffer.from("by root"), user: "0" });
      t.equal("the owners", await t.run("stat -c %u:%g own own/file"), `${user}\n${user}\n`);
      await files.write({ path: at("own/roots"), user: "0" });
      await files.write({ path: at("private/secret"), createParents: true, user: "0", mode: 0o640 });
      await files.makeSymlink({ path: at("own/link"), target: at("private/secret"), user });
      const secret = { path: at("private/secret"), user };
      const denied = {
        reading: () => files.read(secret),
        "reading through a link": () => files.read({ path: at("own/link"), user }),
        "writing through a link": () => files.write({ path: at("own/link"), user }),
        "replacing another's file in one's own directory": () => files.write({ path: at("own/roots"), user }),
        creating: () => files.makeDirectory({ path: at("private/new"), user }),
        "changing the mode": () => files.setAttributes({ ...secret, mode: 0o666 }),
        moving: () => files.move({ ...secret, destination: at("own/taken") }),
        removing: () => files.remove(secret),
      };
      for (const [what, call] of Object.entries(denied)) await t.rejects(what, call(), "PERMISSION_DENIED");
      await files.read({ ...secret, user: "61234:0" });
      await t.rejects("an unknown user", files.stat({ path: t.dir, user: "no-such-user" }), {
        code: "INVALID_ARGUMENT",
        field: "user",
      });
    },
    ["user"],
  ),
  fileCase("batch", ["17.14"], async (t, files, at) => {
    await t.run("printf content > file; mkdir folder; : > folder/entry");
    const { results } = await files.batch({
      calls: [
        { kind: { case: "read", value: { path: at("missing"), length: 1n } } },
        { kind: { case: "read", value: { path: at("file"), length: 8n } } },
        { kind: { case: "listDirectory", value: { path: at("folder"), pageSize: 5 } } },
        { kind: { case: "write", value: { path: at("written") } } },
      ],
    });
    t.like(
      "the results",
      results.map(({ kind }) => kind),
      [
        { case: "failure", value: { detail: { code: ErrorCode.NOT_FOUND, errno: "ENOENT" } } },
        { case: "read", value: { data: "content", eof: true } },
        { case: "listDirectory", value: { entries: [{ name: "entry" }] } },
        { case: undefined },
      ],
    );
    await expectNames(t, "file", "folder", "written");
    const unbounded = files.batch({ calls: [{ kind: { case: "read", value: { path: at("file") } } }] });
    await t.rejects("a Read with no length", unbounded, "INVALID_ARGUMENT");
  }),
];
