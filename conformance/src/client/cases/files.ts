// Checks a client's file methods, including transfers that continue after a cut connection.
import { randomBytes } from "node:crypto";
import { expectContent } from "../../cases/support/files.ts";
import { MiB } from "../../cases/support/programs.ts";
import { base64, type ClientCase } from "../context.ts";

export const fileCases: ClientCase[] = [
  {
    name: "client/files/tour",
    rules: ["17.2", "17.3", "17.5", "17.8", "17.11"],
    needs: ["files"],
    async run(t) {
      const client = await t.client();
      const path = `${t.dir}/a/é`;
      t.like(
        "writeFile",
        await client.call("writeFile", { path, data: base64("0123456789"), mode: 0o600, createParents: true }),
        { size: 10 },
      );
      await t.rejects(
        "an exclusive write",
        client.call("writeFile", { path, data: "", exclusive: true }),
        "ALREADY_EXISTS",
      );
      t.digest("a range", await client.call("readFile", { path, offset: 2, length: 3 }), "234");
      t.digest("an empty range", await client.call("readFile", { path, length: 0 }), "");
      t.like("statFile", await client.call("statFile", { path }), { name: "é", type: "file", size: 10, mode: 0o600 });
      await t.run("ln -s a link");
      t.like("a link", await client.call("statFile", { path: `${t.dir}/link`, follow: false }), {
        type: "symlink",
        linkTarget: "a",
      });
      await client.call("makeDirectory", { path: `${t.dir}/b/c`, createParents: true });
      await client.call("moveFile", { path, destination: `${t.dir}/b/c/moved` });
      await expectContent(t, "b/c/moved", "0123456789");
      await client.call("removeFile", { path: `${t.dir}/b`, recursive: true });
      t.like("listDirectory", await client.call("listDirectory", { path: t.dir }), { names: ["a", "link"] });
      await t.rejects("a missing file", client.call("readFile", { path }), {
        code: "NOT_FOUND",
        errno: "ENOENT",
        path,
      });
      t.digest(
        "a file that reports no size",
        await client.call("readFile", { path: "/proc/version" }),
        await t.run("cat /proc/version"),
      );
    },
  },
  {
    name: "client/files/every-page",
    rules: ["17.4"],
    needs: ["files"],
    async run(t) {
      await t.run("i=10000; while [ $i -lt 20100 ]; do : > $i; i=$((i + 1)); done");
      const { names } = await (await t.client()).call("listDirectory", { path: t.dir });
      t.equal(
        "the names",
        names,
        Array.from({ length: 10_100 }, (_, index) => String(10_000 + index)),
      );
    },
  },
  {
    name: "client/files/through-cuts",
    rules: ["17.6", "17.9"],
    needs: ["files"],
    async run(t) {
      const relay = await t.relay();
      const client = await t.client({ target: relay.target });
      const data = randomBytes(12 * MiB + 1);
      const path = `${t.dir}/file`;
      for (const bytes of [MiB / 2, 6 * MiB]) void relay.at({ direction: "up", bytes }, "cut");
      await client.call("writeFile", { path, file: await t.hostFile(data) });
      await expectContent(t, "file", data);
      for (const bytes of [2 * MiB, 7 * MiB]) void relay.at({ direction: "down", bytes }, "cut");
      t.digest(
        "what was read",
        await client.call("readFile", { path, offset: 1, length: 11 * MiB }),
        data.subarray(1, 11 * MiB + 1),
      );
      t.equal("the cuts", relay.faults, 4);
    },
  },
  {
    name: "client/files/changed-during-a-cut",
    rules: ["17.6"],
    needs: ["files"],
    async run(t) {
      const relay = await t.relay();
      const client = await t.client({ target: relay.target });
      await t.run("head -c 16000000 /dev/zero > file");
      const stalled = relay.at({ direction: "down", bytes: 6 * MiB }, "stall");
      const reading = client.call("readFile", { path: `${t.dir}/file` });
      await t.within("the read", Promise.race([stalled, reading]));
      await t.run("cp file new; mv new file");
      relay.cut();
      await t.rejects("the read", reading, "INTERRUPTED");
    },
  },
  {
    name: "client/files/move-once",
    rules: ["17.12"],
    needs: ["files"],
    async run(t) {
      const proxy = await t.proxy();
      const client = await t.client({ target: proxy.target });
      await t.run("echo moved > a");
      let dropped = false;
      proxy.onCall = async (call) => {
        if (call.method !== "Move" || dropped) return call.forward();
        dropped = true;
        await call.forwardAndDropReply();
        proxy.cut();
      };
      await client.call("moveFile", { path: `${t.dir}/a`, destination: `${t.dir}/b` });
      await expectContent(t, "b", "moved\n");
    },
  },
];
