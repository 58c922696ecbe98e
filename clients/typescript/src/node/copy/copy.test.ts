import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import {
  closeSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { createServer } from "node:http2";
import { join } from "node:path";
import { connectNodeAdapter } from "@connectrpc/connect-node";
import { fileCall, makeCalls } from "@guestwire/linux";
import { FileService, FileType, SystemService } from "@guestwire/protocol";
import { agentForTest, folderForTest } from "@guestwire/testing/scoped";
import { describe, expect, onTestFinished, test } from "vitest";
import { open, openThroughRelay, sharedAgent } from "../../../fixtures/guest.ts";

const agent = sharedAgent();
const recursive = true;
const sh = (cwd, line) => execFileSync("sh", ["-ec", line], { cwd, encoding: "latin1" });
const survey = (dir) => sh(dir, "find . -printf '%p %y %m %Ts %l\\n' | sort; find . -type f -exec cksum {} + | sort");

const ACL = "system.posix_acl_access";
/** An ACL in the kernel's binary form: the owner and user 61234 may do everything, and the group nothing. */
const ONE_MORE_USER = "0200000001000700ffffffff0200070032ef000004000000ffffffff10000700ffffffff20000000ffffffff";

async function setAcl(path, name = ACL) {
  const fd = openSync(path, "r");
  const call = fileCall.setAttribute(fd, name, Buffer.from(ONE_MORE_USER, "hex"));
  expect(await makeCalls([call], undefined, "stop")).toEqual([0]);
  closeSync(fd);
}

async function aclOf(path) {
  const room = Buffer.alloc(256);
  const [length] = await makeCalls([fileCall.getAttribute(path, ACL, room)], undefined, "stop");
  return room.toString("hex", 0, Math.max(0, length));
}

const AWKWARD_TREE = `mkdir -p tree/empty tree/a/b/c tree/locked "tree/$(printf 'd\\377')"; cd tree
  for name in ' ' -rf 'a\\b*' 'é😀' "$(printf 'new\\nline')" "$(printf 'd\\377/\\376')" locked/in; do printf %s "$name" > "./$name"; done
  : > zero; head -c 3000000 /dev/urandom > a/b/large; echo run > a/tool
  ln -s a/tool relative; ln -s /no/such dangling; ln -s .. a/up; ln -s "$(printf 'x\\377')" raw
  chmod 751 a/tool; chmod 400 zero; chmod 1777 empty
  find . -exec touch -h -d '2001-02-03 04:05:06' {} +; touch -d 1960-01-01 zero; chmod 555 locked`;

test("a tree is copied out over connections that never last for a whole batch", async () => {
  const { vm, relay } = await openThroughRelay(agent.target);
  const [from, to] = [folderForTest(), folderForTest()];
  sh(from, "for d in $(seq 20); do mkdir $d; for f in $(seq 60); do seq $f > $d/a-name-of-some-length-$f; done; done");
  relay.chaos({ minBytes: 20_000, maxBytes: 40_000 });
  relay.cut();
  await vm.files.copyOut(from, join(to, "copy"), { recursive });
  expect(survey(join(to, "copy"))).toBe(survey(from));
  expect(relay.faults).toBeGreaterThan(4);
});

test("a tree keeps its names, bytes, modes, times and links, both ways and through cuts", async () => {
  const { vm, relay } = await openThroughRelay(agent.target);
  const host = folderForTest();
  sh(host, AWKWARD_TREE);
  onTestFinished(() => void sh("/", `chmod -R u+w '${host}' '${agent.workspace}'`));
  const wanted = survey(join(host, "tree"));
  for (const direction of ["up", "down"]) for (const bytes of [1500, 1_500_000]) relay.at({ direction, bytes }, "cut");
  let progress;
  const onProgress = (latest) => {
    progress = latest;
  };
  const result = await vm.files.copyIn(join(host, "tree"), ".", { recursive, onProgress });
  expect(survey(join(agent.workspace, "tree"))).toBe(wanted);
  expect(result).toMatchObject({ entries: 21, skipped: [] });
  expect(progress).toEqual({ entries: 21, totalEntries: 21, bytes: result.bytes, totalBytes: result.bytes });
  expect(await vm.files.copyOut("tree", join(host, "back"), { recursive })).toEqual(result);
  expect(survey(join(host, "back"))).toBe(wanted);
  expect(relay.faults).toBe(4);
});

test.each(["copyIn", "copyOut"])("%s puts things where cp would", async (direction) => {
  const copy = (await open(agent.target)).files[direction];
  const dir = folderForTest();
  sh(dir, "mkdir from into contents; echo 1 > from/f; chmod 700 from; chmod 755 contents; ln -s from link");
  const at = (path) => `${dir}/${path}`;
  await copy(at("from/f"), at("renamed"));
  await copy(at("from/f"), at("into"));
  for (const _ of ["new", "again"]) await copy(at("from/"), at("into/"), { recursive });
  await copy(at("from/."), at("contents"), { recursive });
  await copy(at("link"), at("followed"), { recursive });
  await expect(copy(at("from/f"), at("missing/"))).rejects.toMatchObject({ name: "VMError" });
  await expect(copy(at("from"), at("renamed"), { recursive })).rejects.toMatchObject({ code: "ALREADY_EXISTS" });
  await expect(copy(at("missing"), at("x"))).rejects.toMatchObject({ code: "NOT_FOUND" });
  expect(sh(dir, "find . -type f | sort | tr '\\n' ' '; stat -c %a contents")).toBe(
    "./contents/f ./followed/f ./from/f ./into/f ./into/from/f ./renamed 755\n",
  );
});

test("a file that reports no size comes out whole, and setuid does not come out", async () => {
  const { files } = await open(agent.target);
  const dir = folderForTest();
  await files.copyOut("/proc/version", dir);
  expect(readFileSync(join(dir, "version"))).toEqual(readFileSync("/proc/version"));
  await files.write("tool", "", { mode: 0o6755 });
  await files.copyOut("tool", dir);
  expect(statSync(join(dir, "tool")).mode & 0o7777).toBe(0o755);
});

describe.each(["copyIn", "copyOut"])("%s", (direction) => {
  const copyWith = async (...args) => (await open(agent.target)).files[direction](...args);

  test("leaves what exists its mode, and a named file its hard links", async () => {
    const dir = folderForTest();
    sh(
      dir,
      "mkdir -m 755 from; mkdir -m 700 to to/from; echo new > from/f; echo the old one | tee named > to/from/f; chmod 600 named to/from/f; ln named other",
    );
    await copyWith(`${dir}/from`, `${dir}/to`, { recursive });
    await copyWith(`${dir}/from/f`, `${dir}/named`);
    expect(sh(dir, "stat -c %a to/from to/from/f named; cat to/from/f other; ls -A to/from")).toBe(
      "700\n600\n600\nnew\nnew\nf\n",
    );
  });

  test("leaves each file its own ACL, be it plain, hard-linked or running, and replaces a plain one in one step", async () => {
    const dir = folderForTest();
    const names = ["plain", "linked", "running", "bare"];
    sh(dir, `mkdir from to; for n in ${names.join(" ")}; do echo new > from/$n; echo old > to/$n; done`);
    sh(dir, "cat /bin/sleep > to/running; ln to/linked other; ln to/running twin");
    for (const name of names.slice(0, 3)) await setAcl(`${dir}/to/${name}`);
    await setAcl(`${dir}/to`, "system.posix_acl_default");
    const running = spawn(`${dir}/to/running`, ["600"], { argv0: "sleep" });
    onTestFinished(() => void running.kill());
    const reader = openSync(`${dir}/to/plain`, "r");
    await copyWith(`${dir}/from/.`, `${dir}/to`, { recursive });
    expect([sh(dir, "cat to/*; ls -A to | wc -l"), readFileSync(reader, "utf8")]).toEqual([
      "new\nnew\nnew\nnew\n4\n",
      "old\n",
    ]);
    closeSync(reader);
    const acls = await Promise.all(names.map((name) => aclOf(`${dir}/to/${name}`)));
    expect(acls).toEqual([ONE_MORE_USER, ONE_MORE_USER, ONE_MORE_USER, ""]);
  });

  test("leaves the other names of a read-only file, as in git's store, their content", async () => {
    const dir = folderForTest();
    sh(dir, "echo new > from; echo old > to; chmod 444 from to; ln to store");
    await copyWith(`${dir}/from`, `${dir}/to`);
    expect(sh(dir, "cat to store; stat -c %a to")).toBe("new\nold\n444\n");
  });

  test("keeps holes, in a new file and over an old one", async () => {
    const dir = folderForTest();
    sh(
      dir,
      "echo start > from; truncate -s 40M from; echo middle >> from; truncate -s 50M from; head -c 3M /dev/urandom > old",
    );
    for (const name of ["new", "old"]) {
      await copyWith(`${dir}/from`, `${dir}/${name}`);
      sh(dir, `cmp from ${name}`);
      expect(statSync(join(dir, name)).blocks).toBeLessThan(1024);
    }
  });

  test.each([
    ["is cut short", "printf 123456 > from", "INTERRUPTED"],
    ["is rewritten", "tr '\\0' x < /dev/zero | head -c 40M 1<> from", "INTERRUPTED"],
    ["is rewritten and grows", "tr '\\0' x < /dev/zero | head -c 41M 1<> from", "INTERRUPTED"],
    ["only grows", "echo more >> from", "copied"],
  ])("of a file that %s meanwhile", async (_, change, outcome) => {
    const dir = folderForTest();
    sh(dir, "truncate -s 40M from; printf old > to");
    let changed = false;
    const onProgress = ({ bytes }) => {
      if (bytes > 0 && !changed) sh(dir, change);
      changed ||= bytes > 0;
    };
    const copying = copyWith(`${dir}/from`, `${dir}/to`, { onProgress });
    expect(
      await copying.then(
        () => "copied",
        ({ code }) => code,
      ),
    ).toBe(outcome);
    if (outcome === "copied") sh(dir, "cmp -n 40M from to");
    else expect(sh(dir, "cat to; ls -A")).toBe("oldfrom\nto\n");
  });
});

test("a read-only tree, as git and Go make, is copied in twice by a user who is not root", async () => {
  const own = await agentForTest();
  const { files } = await open(own.target);
  const dir = folderForTest();
  onTestFinished(() => void sh("/", `chmod -R u+w '${dir}' '${own.workspace}'`));
  sh(
    dir,
    `chmod 755 '${own.dir}'; chmod 777 '${own.workspace}'; mkdir -p tree/objects tree/locked; echo 1 | tee tree/objects/a > tree/locked/b`,
  );
  for (const name of ["c", "d"]) {
    sh(dir, `chmod -R u+w tree; echo 2 > tree/locked/${name}; chmod -R a-w tree/objects/a tree/locked`);
    await files.copyIn(join(dir, "tree"), ".", { recursive, user: process.getuid() === 0 ? "61234" : undefined });
    expect(survey(join(own.workspace, "tree"))).toBe(survey(join(dir, "tree")));
  }
});

test("small files that grow after they were listed do not overfill a batch", async () => {
  const dir = folderForTest();
  sh(dir, "mkdir from; for n in $(seq 20); do : > from/$n; done");
  let grown = false;
  const onProgress = () => {
    if (!grown) sh(dir, "for n in $(seq 20); do head -c 1M /dev/zero >> from/$n; done");
    grown = true;
  };
  await (await open(agent.target)).files.copyIn(`${dir}/from`, `${dir}/to`, { recursive, onProgress });
  sh(dir, "diff -r from to");
});

test("copying a tree out writes through no hard link", async () => {
  const dir = folderForTest();
  sh(dir, "mkdir from to; echo new > from/f; echo safe > outside; chmod 600 outside; ln outside to/f");
  await (await open(agent.target)).files.copyOut(`${dir}/from/.`, `${dir}/to`, { recursive });
  expect(sh(dir, "cat outside to/f; stat -c %a to/f")).toBe("safe\nnew\n600\n");
});

describe("from a guest that lies", () => {
  const file = (name) => ({ name, type: FileType.FILE, size: 4n, mode: 0o644 });
  const folder = (name) => ({ name, type: FileType.DIRECTORY, mode: 0o777 });
  const link = (name, linkTarget) => ({ name, type: FileType.SYMLINK, linkTarget });

  /**
   * Starts a backend that lies about a tree. `listing` returns the entries that it reports for a path, and every file
   * holds "evil".
   */
  async function liar(listing, top = folder("../outside")) {
    const base = folderForTest();
    const [outside, destination] = [join(base, "outside"), join(base, "destination")];
    for (const dir of [outside, destination]) mkdirSync(dir, 0o755);
    writeFileSync(join(outside, "victim"), "safe");
    const before = survey(outside);
    const calls = { batch: 0 };
    const answer = ({ kind }) =>
      kind.case === "read"
        ? { kind: { case: "read", value: { data: Buffer.from("evil"), eof: true } } }
        : {
            kind: {
              case: "listDirectory",
              value: { entries: listing(String(Buffer.from(kind.value.pathBytes)), outside) },
            },
          };
    const routes = (router) =>
      router
        .rpc(SystemService.method.info, () => ({}))
        .service(FileService, {
          stat: () => ({ file: top }),
          batch: (request) => {
            calls.batch++;
            return { results: request.calls.map(answer) };
          },
        });
    const server = createServer(connectNodeAdapter({ routes }));
    await once(server.listen(join(base, "s")), "listening");
    onTestFinished(() => void server.close());
    const { files } = await open(`unix:${base}/s`);
    const copy = () =>
      files.copyOut("top", destination, { recursive }).then(
        () => "copied",
        ({ code }) => code,
      );
    const expectNoHarm = () =>
      expect([survey(outside), readdirSync(base)]).toEqual([before, ["destination", "outside", "s"]]);
    return { copy, expectNoHarm, outside, destination, calls };
  }

  test.each([
    ["a name that climbs", () => [file("../../outside/victim")]],
    ["a name that climbs, as bytes", () => [{ ...file("ok"), nameBytes: Buffer.from("../../outside/victim") }]],
    ["an absolute name", (_, outside) => [file(`${outside}/victim`)]],
    ["a folder called ..", () => [folder("..")]],
    ["an empty name", (_, outside) => [link("", outside)]],
    ["a NUL", () => [file("a\0b")]],
    [
      "a link and a folder of one name",
      (path, outside) => (path === "top" ? [link("a", outside), folder("a")] : [file("victim")]),
    ],
    ["a tree with no bottom", () => [folder("deeper".repeat(40))]],
  ])("%s is refused", async (_, listing) => {
    const { copy, expectNoHarm } = await liar(listing);
    expect(await copy()).toBe("PROTOCOL_ERROR");
    expectNoHarm();
  });

  test("links from an earlier copy are never written through", async () => {
    let entries;
    const { copy, expectNoHarm, outside, destination } = await liar((path) =>
      path === "top" ? entries : [file("victim")],
    );
    entries = [link("dir", outside), link("file", join(outside, "victim"))];
    expect(await copy()).toBe("copied");
    entries = [file("file")];
    expect(await copy()).toBe("copied");
    expect(readFileSync(join(destination, "top/file"), "utf8")).toBe("evil");
    entries = [folder("dir")];
    expect(await copy()).toBe("ALREADY_EXISTS");
    expectNoHarm();
  });

  test("nor is a link in the place of the top folder", async () => {
    const { copy, expectNoHarm, outside, destination } = await liar(() => [file("victim")]);
    symlinkSync(outside, join(destination, "top"));
    expect(await copy()).toBe("ALREADY_EXISTS");
    expectNoHarm();
  });

  test("a thousand small files take a few calls", async () => {
    const { copy, calls, destination } = await liar(() =>
      Array.from({ length: 1000 }, (_, index) => file(String(1000 + index))),
    );
    expect(await copy()).toBe("copied");
    expect([readdirSync(join(destination, "top")).length, calls.batch]).toEqual([1000, 5]);
  });
});
