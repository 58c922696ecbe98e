import { join } from "node:path";
import { type Architecture, parseArchitecture } from "./architecture.ts";
import { unpackPackages } from "./debian-archive.ts";
import { copy, type FileTree, folder, link, text } from "./file-tree.ts";
import { runOnHost } from "./host-command.ts";
import type { Progress } from "./progress.ts";

const PASSWD = `root:x:0:0:root:/root:/bin/sh
guest:x:1000:1000:guest:/home/guest:/bin/sh
nobody:x:65534:65534:nobody:/nonexistent:/bin/false
`;

const GROUP = `root:x:0:
tty:x:5:
users:x:100:guest
guest:x:1000:
nogroup:x:65534:
`;

/** The path of Debian's static busybox. */
export async function busyboxProgram(arch: Architecture, progress?: Progress): Promise<string> {
  return join(await unpackPackages(["busybox-static"], { arch, progress }), "bin/busybox");
}

/**
 * A complete root file system with no libc and no init. It has busybox, root, and a user `guest` in the group `users`.
 */
export async function busyboxRoot(arch: Architecture, progress?: Progress): Promise<FileTree> {
  // Only the host's build of busybox can be run to list its programs, but every architecture's build has the same ones.
  const listing = await runOnHost([await busyboxProgram(parseArchitecture(), progress), "--list"]);
  const programs = listing
    .toString()
    .trim()
    .split("\n")
    .filter((name) => name !== "init" && name !== "linuxrc");
  return {
    ...Object.fromEntries(programs.map((name) => [`bin/${name}`, link("busybox")])),
    "bin/busybox": copy(await busyboxProgram(arch, progress), 0o755),
    "usr/bin": link("../bin"),
    "etc/passwd": text(PASSWD),
    "etc/group": text(GROUP),
    "etc/hostname": text("guestwire\n"),
    "etc/hosts": text("127.0.0.1 localhost guestwire\n::1 localhost\n"),
    root: folder(0o700),
    "home/guest": { kind: "folder", mode: 0o755, owner: 1000 },
  };
}
