// Faults of FileService and SyncService. Each acts only on the paths that a case gives it.
import { randomUUID } from "node:crypto";
import { basename, dirname, normalize } from "node:path/posix";
import { FileType } from "@guestwire/protocol";
import { type Fault, faultOf } from "./fault.ts";
import type { Methods } from "./replacing.ts";

const byText = (a: string, b: string): number => Number(a > b) - Number(a < b);
const statOf = (real: Methods, path: string) =>
  real.stat({ path }).then(
    ({ file }) => file,
    () => undefined,
  );
const shell = (real: Methods, script: string, ...args: string[]) =>
  real.exec({ command: "/bin/sh", args: ["-c", script, "sh", ...args] });

/** Gives the first answer again whenever a request has the same key. */
function cached<Request, Answer>(
  keyOf: (request: Request) => string,
  call: (request: Request, real: Methods) => Answer,
) {
  const answers = new Map<string, Answer>();
  return (request: Request, real: Methods): Answer => {
    const answer = answers.get(keyOf(request)) ?? call(request, real);
    answers.set(keyOf(request), answer);
    return answer;
  };
}

const pathFaults: Fault[] = [
  faultOf("takes the empty path for its workspace", "files/bad-paths", {
    stat: (request, real) => real.stat({ ...request, path: request.path || "." }),
  }),
  faultOf("tidies a path before it writes", "files/resolved-by-the-kernel", {
    write: (request, real) => real.write({ ...request, path: normalize(request.path) }),
  }),
  faultOf("normalises Unicode in a path", "files/names-are-not-interpreted", {
    write: (request, real) => real.write({ ...request, path: request.path.normalize() }),
  }),
  faultOf("gives a link's target only as text", "files/bytes-in-every-answer", {
    async stat(request, real) {
      const answer = await real.stat(request);
      if (answer.file) answer.file.linkTargetBytes = new Uint8Array();
      return answer;
    },
  }),
  faultOf("cuts a Move's destination at a NUL", "files/bad-paths-in-every-call", {
    move: (request, real) => real.move({ ...request, destination: request.destination.replace(/\0.*/, "") }),
  }),
  faultOf("succeeds in a recursive Remove of nothing", "files/errors-of-every-call", {
    remove: (request, real) => real.remove({ ...request, ignoreMissing: request.recursive }),
  }),
  faultOf("drops the setuid and setgid bits from a Stat", "files/stat-of-every-type", {
    async stat(request, real) {
      const answer = await real.stat(request);
      if (answer.file) answer.file.mode &= 0o1777;
      return answer;
    },
  }),
  faultOf("follows the links that it lists", "files/list-describes", {
    async listDirectory(request, real) {
      const page = await real.listDirectory(request);
      const followed = page.entries.map(
        async (entry) => (await statOf(real, `${request.path}/${entry.name}`)) ?? entry,
      );
      return { ...page, entries: await Promise.all(followed) };
    },
  }),
  faultOf("sorts names as UTF-16", "files/list-in-byte-order", {
    async listDirectory(request, real) {
      const page = await real.listDirectory(request);
      return { ...page, entries: page.entries.toSorted((a, b) => byText(a.name, b.name)) };
    },
  }),
  faultOf("counts entries in its page token", "files/pages-while-entries-come", {
    async listDirectory({ path, pageSize, pageToken }, real) {
      const all = await real.listDirectory({ path });
      const end = Number(pageToken) + pageSize;
      return {
        ...all,
        entries: all.entries.slice(Number(pageToken), end),
        nextPageToken: end < all.entries.length ? `${end}` : "",
      };
    },
  }),
  faultOf("streams past the end of a long range", "files/large-read", {
    readStream: (request, real) => real.readStream({ ...request, length: undefined }),
  }),
];

const writeFaults: Fault[] = [
  faultOf("takes mode 0 for no mode", "files/write-zeros-and-absences", {
    write: (request, real) => real.write({ ...request, mode: request.mode || undefined }),
  }),
  faultOf("writes a file in place", "files/replace-in-one-step", {
    async write(request, real) {
      await shell(real, 'printf %s "$2" > "$1"', request.path, Buffer.from(request.data).toString());
      return real.write(request);
    },
  }),
  faultOf("gives a running program's replacement the default mode", "files/replace-a-running-program", {
    write: (request, real) => real.write({ ...request, mode: 0o644 }),
  }),
  faultOf("replaces a link with an upload", "files/write-through-two-links", {
    async write(request, real) {
      if (request.more && request.path !== "") await real.remove({ path: request.path, ignoreMissing: true });
      return real.write(request);
    },
  }),
  faultOf("looks first, and then writes, for an exclusive write", "files/exclusive-writes", {
    write: async (request, real) => real.write({ ...request, exclusive: Boolean(await statOf(real, request.path)) }),
  }),
  faultOf("creates the file at an upload's first piece", "files/upload-goes-by-its-first-piece", {
    async write(request, real) {
      if (request.more && request.path !== "") await real.write({ path: request.path });
      return real.write(request);
    },
  }),
  keepingUploads("has one upload for each path", "files/uploads-to-one-path", (earlier, _id, real) =>
    real.abortWrite({ id: earlier }),
  ),
  faultOf("fills the gaps of an upload with zeros", "files/upload-with-a-hidden-gap", {
    async write(request, real) {
      if (request.offset === 6n) await real.write({ ...request, offset: 3n, data: new Uint8Array(3) });
      return real.write(request);
    },
  }),
  keepingUploads(
    "begins an upload anew at a repeat of its first piece",
    "files/first-piece-again",
    (_earlier, id, real) => real.write({ id, offset: 3n, data: new Uint8Array(3), more: true }),
  ),
  faultOf("opens a file before it looks at its type", "files/special-file-is-not-opened", {
    async read(request, real) {
      await shell(real, 'cat "$1"', request.path);
      return real.read(request);
    },
  }),
];

/** Builds a fault that calls `wrong` when a Write names a path that an earlier Write has used. */
function keepingUploads(
  name: string,
  caughtBy: string,
  wrong: (earlier: string, id: string, real: Methods) => Promise<unknown>,
): Fault {
  const uploads = new Map<string, string>();
  return faultOf(name, caughtBy, {
    async write(request, real) {
      const earlier = uploads.get(request.path);
      if (earlier) await wrong(earlier, request.id, real);
      if (request.path !== "") uploads.set(request.path, request.id);
      return real.write(request);
    },
  });
}

const changeFaults: Fault[] = [
  faultOf("leaves a directory's setgid bit to mkdir(2)", "files/directory-modes", {
    makeDirectory: (request, real) => real.makeDirectory({ ...request, mode: request.mode && request.mode & 0o1777 }),
  }),
  faultOf("takes time 0 for no time", "files/attributes-one-at-a-time", {
    setAttributes: (request, real) =>
      real.setAttributes({ ...request, modifiedAt: request.modifiedAt?.seconds ? request.modifiedAt : undefined }),
  }),
  faultOf("tidies a link's target", "files/symlink-replaces", {
    makeSymlink: (request, real) => real.makeSymlink({ ...request, target: normalize(request.target) }),
  }),
  faultOf("moves into a directory, as mv does", "files/move-is-rename", {
    async move(request, real) {
      const into = (await statOf(real, request.destination))?.type === FileType.DIRECTORY;
      return real.move(
        into ? { ...request, destination: `${request.destination}/${basename(request.path)}` } : request,
      );
    },
  }),
  faultOf("follows a link to see whether a destination exists", "files/move-follows-no-link", {
    move: async (request, real) =>
      real.move({ ...request, exclusive: request.exclusive && Boolean(await statOf(real, request.destination)) }),
  }),
  faultOf("loses the times of a tree that it copies", "files/move-between-file-systems", {
    async move(request, real) {
      await real.setAttributes({ path: `${request.path}/sub/file`, modifiedAt: {} }).catch(() => {});
      return real.move(request);
    },
  }),
  faultOf("takes a link to nothing for a missing file", "files/remove-exactly-that", {
    async remove(request, real) {
      const skips = request.ignoreMissing && !(await statOf(real, request.path));
      return real.remove(skips ? { ...request, path: `${dirname(request.path)}/${randomUUID()}` } : request);
    },
  }),
  faultOf("forgets the id of a MakeSymlink", "files/every-change-once", {
    makeSymlink: (request, real) => real.makeSymlink({ ...request, id: "" }),
  }),
  faultOf("tries a change that failed again", "files/failure-is-remembered", {
    remove: (request, real) => real.remove(request).catch(() => real.remove({ ...request, id: "" })),
  }),
  faultOf("compares ids without their case", "files/alike-but-not-the-same", {
    write: (request, real) => real.write({ ...request, id: request.id.toLowerCase() }),
  }),
  faultOf("forgets the ids in a batch", "files/batch-of-every-change", {
    batch(request, real) {
      for (const { kind } of request.calls) if (kind.case === "makeSymlink") kind.value.id = "";
      return real.batch(request);
    },
  }),
  faultOf("leaves out the calls of a batch past its limit", "files/batch-in-order-and-in-bounds", {
    batch: (request, real) => real.batch({ ...request, calls: request.calls.slice(0, 1024) }),
  }),
];

const userFaults: Fault[] = [
  faultOf("streams a file with its own rights", "files/every-call-as-a-user", {
    readStream: (request, real) => real.readStream({ ...request, user: "" }),
  }),
  faultOf("keeps the links that it makes for a user", "files/owns-all-that-it-creates", {
    makeSymlink: (request, real) => real.makeSymlink({ ...request, user: "" }),
  }),
  faultOf("gives a file call its uid for a gid", "files/users-at-once", {
    makeDirectory: (request, real) => real.makeDirectory({ ...request, user: request.user.replace(/:.*/, "") }),
  }),
  faultOf("leaves a file call root's group", "files/groups-of-a-user", {
    read: (request, real) => real.read({ ...request, user: `${request.user.split(":")[0]}:0` }),
  }),
];

const editAndFindFaults: Fault[] = [
  faultOf("touches a file when it refuses an edit", "files/version-stays", {
    async edit(request, real) {
      await real.setAttributes({ path: request.path, modifiedAt: { seconds: 9n } });
      return real.edit(request);
    },
  }),
  faultOf("edits text, and not bytes", "files/edit-is-literal", {
    edit: (request, real) => real.edit({ ...request, new: Buffer.from(Buffer.from(request.new).toString()) }),
  }),
  faultOf("creates no parents for an append", "files/append-like-a-write", {
    write: (request, real) => real.write({ ...request, createParents: request.createParents && !request.append }),
  }),
  faultOf("lets an exclude with a last slash match a file", "files/glob-syntax", {
    find: (request, real) =>
      real.find({ ...request, excludes: request.excludes.map((glob) => glob.replace(/\/$/, "")) }),
  }),
  faultOf("sorts what it finds by a locale", "files/find-in-byte-order", {
    async find(request, real) {
      const page = await real.find(request);
      return { ...page, entries: page.entries.toSorted((a, b) => a.path.localeCompare(b.path)) };
    },
  }),
  faultOf("gives a real path only as text", "files/real-path", {
    realPath: async (request, real) => ({ ...(await real.realPath(request)), pathBytes: new Uint8Array() }),
  }),
];

const syncFaults: Fault[] = [
  faultOf("keeps a scan for later", "sync/scan-every-type", {
    scan: cached(
      ({ path, directories }) => `${path} ${directories}`,
      (request, real) => real.scan(request),
    ),
  }),
  faultOf("reads the name in `after` as text", "sync/scan-after", {
    scan: (request, real) => real.scan({ ...request, after: Buffer.from(Buffer.from(request.after).toString()) }),
  }),
  faultOf("joins two files of rules with no newline", "sync/rules-of-a-root", {
    async scan(request, real) {
      const answer = await real.scan(request);
      for (const directory of answer.directories)
        directory.rules = Buffer.from(Buffer.from(directory.rules).toString().replace(/\n+/, ""));
      return answer;
    },
  }),
  faultOf("keeps a digest for later", "sync/checksum-is-fresh", {
    checksum: cached(
      ({ path, files }) => `${path} ${files}`,
      (request, real) => real.checksum(request),
    ),
  }),
];

export const fileFaults: Fault[] = [
  ...pathFaults,
  ...writeFaults,
  ...changeFaults,
  ...userFaults,
  ...editAndFindFaults,
  ...syncFaults,
];
