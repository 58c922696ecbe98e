// Measures copying a tree of small files in and out, compared with piping `tar` through a command's streams.
import { mkdir, rm, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { PassThrough } from "node:stream";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { type Command, runOnHost } from "@guestwire/image";
import { startProgram } from "../programs.ts";
import type { Testbed } from "../testbed.ts";
import { millisecondsOf } from "../timing.ts";
import type { Contender, Workload } from "../workload.ts";
import { scratchPath } from "./files.ts";
import { transferThrough } from "./streams.ts";

const FILES = 10_000;
const FILES_PER_FOLDER = 100;
const TAR = "tar through exec";

/** Makes the folder `to`, with the content of the folder `from`. */
type Copy = (testbed: Testbed, from: string, to: string) => Promise<unknown>;

// A guest gets the whole tree too: in a small one, starting `tar` would cost more than the files.
const fileCount = (testbed: Testbed): number => (testbed.options.quick ? testbed.scale(FILES) : FILES);

const pack = (folder: string): Command => ["tar", "-cf", "-", "-C", folder, "."];
const unpack = (folder: string): Command => ["sh", "-c", 'mkdir "$0" && exec tar -xf - -C "$0"', folder];
/** Prints one checksum of every file's name and content. */
const digest = (folder: string): Command => [
  "sh",
  "-c",
  'cd "$0" && find . -type f | LC_ALL=C sort | xargs md5sum | md5sum',
  folder,
];

const tarIn: Copy = (testbed, from, to) => {
  const { child, succeeded } = startProgram(testbed, pack(from));
  const check = async (output: AsyncIterable<Uint8Array>): Promise<void> => void (await text(output));
  // Node discards unread output when a child exits, so start reading before the remote `tar` has started.
  const archive = child.stdout.pipe(new PassThrough());
  return Promise.all([succeeded, transferThrough(testbed.vm, { command: unpack(to), input: () => archive, check })]);
};

const tarOut: Copy = (testbed, from, to) => {
  const { child, succeeded } = startProgram(testbed, unpack(to));
  const check = (output: AsyncIterable<Uint8Array>): Promise<void> => pipeline(output, child.stdin);
  return Promise.all([succeeded, transferThrough(testbed.vm, { command: pack(from), input: () => [], check })]);
};

export function hostPath(testbed: Testbed): string {
  const path = join(testbed.hostDir, `host-${basename(testbed.path())}`);
  testbed.defer(() => rm(path, { recursive: true, force: true }));
  return path;
}

async function makeTree(testbed: Testbed): Promise<{ tree: string; checksum: string }> {
  const tree = hostPath(testbed);
  for (let index = 0; index < fileCount(testbed); index++) {
    const folder = join(tree, String(Math.floor(index / FILES_PER_FOLDER)));
    if (index % FILES_PER_FOLDER === 0) await mkdir(folder, { recursive: true });
    await writeFile(join(folder, String(index)), testbed.block.subarray(index, index + 1024));
  }
  return { tree, checksum: String(await runOnHost(digest(tree))) };
}

/** `run` runs a program on the side that `to` is on. */
async function timeCopy(
  testbed: Testbed,
  copy: () => Promise<unknown>,
  { to, checksum, run }: { to: string; checksum: string; run: (command: Command) => Promise<unknown> },
): Promise<number> {
  const ms = await millisecondsOf(copy);
  if (String(await run(digest(to))) !== checksum) throw new Error(`the copy in ${to} differs from the tree`);
  await run(["rm", "-r", to]);
  return (fileCount(testbed) * 1000) / ms;
}

const inward =
  (copy: Copy): Contender =>
  async (testbed) => {
    const [{ tree, checksum }, to] = [await makeTree(testbed), scratchPath(testbed)];
    return () =>
      timeCopy(testbed, () => copy(testbed, tree, to), { to, checksum, run: (command) => testbed.run(command) });
  };

const outward =
  (copy: Copy): Contender =>
  async (testbed) => {
    const [{ tree, checksum }, from, to] = [await makeTree(testbed), scratchPath(testbed), hostPath(testbed)];
    await tarIn(testbed, tree, from);
    return () => timeCopy(testbed, () => copy(testbed, from, to), { to, checksum, run: runOnHost });
  };

function treeWorkload(direction: "in" | "out", guestwire: Contender, tar: Contender): Workload {
  return {
    name: `files/tree-${direction}`,
    title: (testbed) => `Copying ${direction} ${fileCount(testbed).toLocaleString("en-US")} files of 1 KiB`,
    unit: "files/s",
    rounds: 3,
    contenders: { guestwire, [TAR]: tar },
    targets: [{ of: "guestwire", against: TAR, atLeast: 1 }],
  };
}

const copyIn: Copy = (testbed, from, to) => testbed.vm.files.copyIn(from, to, { recursive: true });
const copyOut: Copy = (testbed, from, to) => testbed.vm.files.copyOut(from, to, { recursive: true });

export const treeWorkloads: Workload[] = [
  treeWorkload("in", inward(copyIn), inward(tarIn)),
  treeWorkload("out", outward(copyOut), outward(tarOut)),
];
