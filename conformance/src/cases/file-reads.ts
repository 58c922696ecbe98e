// Checks Stat, ListDirectory, Read and ReadStream: ranges, message sizes, special files, and files that change while
// they are being read.
import { toBinary } from "@bufbuild/protobuf";
import {
  BatchResponseSchema,
  FileType,
  ListDirectoryResponseSchema,
  MAX_READ_BYTES,
  type ReadResponse,
  ReadResponseSchema,
} from "@guestwire/protocol";
import type { Case } from "../case.ts";
import { expectContent, fileCase, joinData } from "./support/files.ts";
import { linkTarget, relativePath } from "./support/paths.ts";
import { MiB } from "./support/programs.ts";

/** The largest message that a gRPC client accepts by default. */
const GRPC_MESSAGE_BYTES = 4 * MiB;

/** Changes a file's content without changing its inode, size or modification time. */
const IN_PLACE = "touch -r file stamp; printf X 1<> file; touch -r stamp file";

export const fileReads: Case[] = [
  fileCase("relative-path", ["17.1"], async (t, files) => {
    const workspace = t.info.defaults?.workspace ?? "";
    const { facts } = await t.rejects("a missing relative path", files.stat({ path: "no such file" }), "NOT_FOUND");
    t.equal("its path", facts.path, `${workspace}/no such file`);
    await t.run("printf found > file");
    t.bytes("a file by way of the workspace", (await files.read({ path: relativePath(t, "file") })).data, "found");
  }),
  fileCase("awkward-names", ["17.1", "17.4"], async (t, files, at) => {
    const raw = Buffer.from([0x62, 0xff, 0xfe]);
    const names = [" ", "-rf", "a\nb", "a\\b*", "é😀", "x".repeat(255)];
    for (const name of names) await files.write({ path: at(name), data: Buffer.from(name) });
    await files.write({ pathBytes: Buffer.concat([Buffer.from(at("")), raw]), data: raw });
    for (const name of names) await expectContent(t, `./${name}`, name);
    t.equal("the file whose name is not UTF-8", await t.run(`wc -c < "$(printf 'b\\377\\376')"`), "3\n");
    const { entries } = await files.listDirectory({ path: t.dir });
    const listed = entries.map(({ name, nameBytes }) =>
      Buffer.from(nameBytes.length > 0 ? nameBytes : Buffer.from(name)),
    );
    t.equal("the names", listed, [raw, ...names.map((name) => Buffer.from(name))].sort(Buffer.compare));
  }),
  fileCase("bad-paths", ["17.1"], async (t, files, at) => {
    // Only calls that change nothing get the empty path, since a faulty backend may take it for its workspace.
    const badPath = { code: "INVALID_ARGUMENT", field: "path" } as const;
    await t.rejects("Stat of an empty path", files.stat({}), badPath);
    await t.rejects("ListDirectory of an empty path", files.listDirectory({}), badPath);
    await t.rejects("Read of an empty path", files.read({ length: 1n }), badPath);
    await t.rejects("a NUL", files.write({ path: at("a\0b") }), badPath);
    await t.rejects("both forms", files.stat({ path: t.dir, pathBytes: Buffer.from(t.dir) }), "INVALID_ARGUMENT");
    await t.rejects("a mode past 07777", files.write({ path: at("a"), mode: 0o10000 }), { field: "mode" });
  }),
  fileCase("errors", ["17.2"], async (t, files, at) => {
    await t.run(': > file; ln -s "$1" loop', linkTarget(t, "loop"));
    const missing = { code: "NOT_FOUND", errno: "ENOENT", path: at("missing") } as const;
    await t.rejects("Stat", files.stat({ path: at("missing") }), missing);
    await t.rejects("Read", files.read({ path: at("missing") }), missing);
    await t.rejects("ReadStream", joinData(files.readStream({ path: at("missing") })), missing);
    await t.rejects("Move", files.move({ path: at("missing"), destination: at("other") }), missing);
    await t.rejects("Write in no directory", files.write({ path: at("missing/x") }), { code: "NOT_FOUND" });
    await t.rejects("listing a file", files.listDirectory({ path: at("file") }), {
      code: "IO_FAILED",
      errno: "ENOTDIR",
    });
    await t.rejects("a link to itself", files.write({ path: at("loop") }), { code: "IO_FAILED", errno: "ELOOP" });
  }),
  fileCase("stat", ["17.3"], async (t, files, at) => {
    const ids = await t.run(
      "printf 12345 > file; chmod 1751 file; TZ=UTC touch -t 200102030405.06 file; ln -s file link; stat -c '%u %g' file",
    );
    const [uid, gid] = ids.split(" ").map(Number);
    const facts = { type: FileType.FILE, size: 5n, mode: 0o1751, uid, gid, modifiedAt: { seconds: 981173106n } };
    t.like("a file", (await files.stat({ path: at("file") })).file, { name: "file", ...facts });
    t.like("through a link", (await files.stat({ path: at("link") })).file, { name: "link", ...facts });
    const link = await files.stat({ path: at("link"), noFollow: true });
    t.like("the link", link.file, { type: FileType.SYMLINK, linkTarget: "file" });
    t.like("a device", (await files.stat({ path: "/dev/null" })).file, { type: FileType.CHARACTER_DEVICE });
  }),
  fileCase("pages", ["17.4"], async (t, files) => {
    await t.run("i=100; while [ $i -lt 400 ]; do : > $i; i=$((i + 1)); done; ln -s nowhere 400");
    const names: string[] = [];
    let pageToken = "";
    do {
      const page = await files.listDirectory({ path: t.dir, pageSize: 70, pageToken });
      t.between("the size of a page", page.entries.length, 0, 70);
      names.push(...page.entries.map(({ name }) => name));
      // Removing the listed entries shifts all later ones, so a page token that is a plain index would skip some.
      if (pageToken === "") await t.run('rm -f "$@"', ...names.filter((name) => /^\d{3}$/.test(name)));
      pageToken = page.nextPageToken;
    } while (pageToken !== "");
    t.equal(
      "the names",
      names,
      Array.from({ length: 301 }, (_, index) => String(100 + index)),
    );
  }),
  fileCase("large-pages", ["17.4", "17.14"], async (t, files, at) => {
    const target = "x".repeat(4000);
    for (let start = 0; start < 1200; start += 100) {
      const link = (index: number) => ({ path: at(String(start + index)), target });
      await files.batch({
        calls: Array.from({ length: 100 }, (_, index) => ({
          kind: { case: "makeSymlink" as const, value: link(index) },
        })),
      });
    }
    const page = await files.listDirectory({ path: t.dir, pageSize: 10_000 });
    t.between("the size of a page", toBinary(ListDirectoryResponseSchema, page).length, 1, GRPC_MESSAGE_BYTES);
    const list = { kind: { case: "listDirectory" as const, value: { path: t.dir, pageSize: 600 } } };
    const batch = await files.batch({ calls: Array.from({ length: 16 }, () => list) });
    t.between("the size of a batch of pages", toBinary(BatchResponseSchema, batch).length, 1, GRPC_MESSAGE_BYTES);
  }),
  fileCase("ranges", ["17.5"], async (t, files, at) => {
    await t.run("printf 0123456789 > file; : > empty");
    const ranges = [
      [{}, "0123456789"],
      [{ offset: 7n }, "789"],
      [{ offset: 2n, length: 3n }, "234"],
      [{ offset: 8n, length: 2n ** 60n }, "89"],
      [{ length: 0n }, ""],
      [{ offset: 10n }, ""],
      [{ offset: 2n ** 50n }, ""],
      [{ offset: 8n, length: 2n ** 64n - 1n }, "89"],
      [{ path: at("empty") }, ""],
    ] as const;
    for (const [index, [range, wanted]] of ranges.entries()) {
      const request = { path: at("file"), ...range };
      const answer = await files.read(request);
      t.bytes(`Read of range ${index}`, answer.data, wanted);
      t.equal(`its eof`, answer.eof, !("length" in range) || range.length > 10n);
      const messages: ReadResponse[] = [];
      for await (const message of files.readStream(request)) messages.push(message);
      t.bytes(`ReadStream of range ${index}`, Buffer.concat(messages.map(({ data }) => data)), wanted);
      t.equal(`its last eof`, messages.at(-1)?.eof, answer.eof);
    }
  }),
  fileCase("large-read", ["17.5"], async (t, files, at) => {
    await t.run('head -c "$1" /dev/urandom > file', String(MAX_READ_BYTES + MiB / 2 + 1));
    const first = await files.read({ path: at("file") });
    t.between("the size of the first answer", toBinary(ReadResponseSchema, first).length, MiB, GRPC_MESSAGE_BYTES);
    t.equal("its eof", first.eof, false);
    const asked = await files.read({ path: at("file"), length: BigInt(MAX_READ_BYTES) });
    t.equal("the size of a Read that asks for 4 MiB", asked.data.length, MAX_READ_BYTES);
    const rest = await files.read({ path: at("file"), offset: BigInt(first.data.length), version: first.version });
    await expectContent(t, "file", Buffer.concat([first.data, rest.data]));
    const messages: ReadResponse[] = [];
    for await (const message of files.readStream({ path: at("file") })) messages.push(message);
    t.like("the first message of a stream", messages[0], { file: first.file, version: first.version });
    t.between("the data of its largest message", Math.max(...messages.map(({ data }) => data.length)), 1, MiB);
    t.equal(
      "the message that says eof",
      messages.findIndex(({ eof }) => eof),
      messages.length - 1,
    );
    const whole = Buffer.concat([first.data, rest.data]);
    t.bytes("the data of all of them", Buffer.concat(messages.map(({ data }) => data)), whole);
    const range = files.readStream({ path: at("file"), offset: 5n, length: BigInt(MiB + 7) });
    t.bytes("a stream of a range that ends inside a message", await joinData(range), whole.subarray(5, MiB + 12));
    const beyond = await files.read({ path: at("file"), length: BigInt(MAX_READ_BYTES + 1) });
    t.between(
      "the size of the answer to a Read of more than 4 MiB",
      toBinary(ReadResponseSchema, beyond).length,
      MiB,
      GRPC_MESSAGE_BYTES,
    );
    t.equal("its eof", beyond.eof, false);
  }),
  {
    ...fileCase("past-4-gib", ["17.5"], async (t, files, at) => {
      await t.run("printf end | dd of=file bs=1 seek=5000000000 2> /dev/null");
      t.like("the file's end", await files.read({ path: at("file"), offset: 4_999_999_999n }), {
        data: "\0end",
        file: { size: 5_000_000_003n },
      });
    }),
    // A backend that reads a whole file to give a range of it would fill the guest's memory.
    exclusive: true,
  },
  fileCase("version", ["17.6"], async (t, files, at) => {
    await t.run("printf first > file");
    for (const change of ["printf other > new; touch -r file new; mv new file", "printf more >> file", IN_PLACE]) {
      const { version } = await files.read({ path: at("file"), length: 2n });
      const rest = { path: at("file"), offset: 2n, version };
      await files.read(rest);
      await t.run(change);
      await t.rejects(`Read after ${change}`, files.read(rest), "INTERRUPTED");
      await t.rejects(`ReadStream after ${change}`, joinData(files.readStream(rest)), "INTERRUPTED");
    }
  }),
  fileCase("checkpoint", ["17.6"], async (t, files, at) => {
    await t.run("printf first > file");
    const { version, checkpoint } = await files.read({ path: at("file"), length: 2n });
    const rest = { path: at("file"), offset: 2n, version, checkpoint };
    await t.run("printf more >> file");
    // A backend that gives no checkpoint cannot tell growth from a rewrite.
    if (checkpoint !== "") t.like("the rest of a file that has grown", await files.read(rest), { data: "rstmore" });
    await t.run("printf fir > file");
    await t.rejects("Read after the file has shrunk", files.read(rest), "INTERRUPTED");
    await t.run("printf 'other and longer' > file");
    await t.rejects("Read after a rewrite", files.read(rest), "INTERRUPTED");
    await t.rejects("ReadStream after a rewrite", joinData(files.readStream(rest)), "INTERRUPTED");
  }),
  fileCase("changed-during-a-read", ["17.6"], async (t, files, at) => {
    const size = 48 * MiB;
    /**
     * Runs `change` after the first message of a ReadStream. The stream is stalled meanwhile, so the backend is still
     * mid-file.
     */
    const readDuring = async (change: string): Promise<Buffer> => {
      await t.run('rm -f file; dd if=/dev/null of=file bs=1 seek="$1" 2> /dev/null', String(size));
      const parts: Uint8Array[] = [];
      for await (const { data } of files.readStream({ path: at("file") })) {
        if (parts.length === 0) await t.run(change);
        parts.push(data);
      }
      return Buffer.concat(parts);
    };
    const mark = (offset: number): string => `printf x | dd of=file bs=1 seek=${offset} conv=notrunc 2> /dev/null`;
    const rewrite = `${mark(0)}; ${mark(size - 1)}`;
    for (const change of ["printf 123456 > file", rewrite, `${rewrite}; echo more >> file`]) {
      const content = await readDuring(change).catch(
        async (error) => void (await t.rejects(`a read during ${change}`, Promise.reject(error), "INTERRUPTED")),
      );
      if (content) t.equal(`a read during ${change} is the old content`, content.equals(Buffer.alloc(size)), true);
    }
    t.between("the size of a file that only grew", (await readDuring("echo more >> file")).length, size, size + 5);
    t.equal("the size of one that was replaced", (await readDuring(": > new; mv new file")).length, size);
  }),
  fileCase("kernel-files", ["17.7"], async (t, files) => {
    for (const path of ["/proc/version", "/proc/filesystems", "/sys/class/net/lo/address"]) {
      const wanted = await t.run('cat "$1"', path);
      t.like(path, await files.read({ path }), { data: wanted, eof: true, version: "" });
      t.bytes(`${path} from an offset`, await joinData(files.readStream({ path, offset: 3n })), wanted.slice(3));
    }
  }),
  fileCase("special-files", ["17.7"], async (t, files, at) => {
    await t.run('mkfifo fifo; mkdir folder; ln -s "$1" link', linkTarget(t, "fifo"));
    for (const [name, errno] of [
      ["fifo", "EINVAL"],
      ["link", "EINVAL"],
      ["folder", "EISDIR"],
    ] as const) {
      await t.rejects(`reading ${name}`, t.within("the refusal", files.read({ path: at(name) })), { errno });
      await t.rejects(`writing ${name}`, t.within("the refusal", files.write({ path: at(name) })), { errno });
    }
    await t.rejects("reading a device", files.read({ path: "/dev/null" }), { code: "IO_FAILED", errno: "EINVAL" });
    await t.run("test -p fifo && test -L link && test -d folder");
  }),
];
