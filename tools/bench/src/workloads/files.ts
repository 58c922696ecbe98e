// One large file each way, beside the agent's own streams, and a tree of small ones.
import { mkdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { Readable } from "node:stream";
import type { VM } from "@guestwire/client";
import { runOnHost } from "@guestwire/image";
import { checkBytes, repeat, sizeText } from "../bytes.ts";
import type { Stage } from "../stage.ts";
import { MiB, millisecondsOf, rate } from "../timing.ts";
import type { Contender, Workload } from "../workload.ts";
import { blocks, stdinTransfer, stdoutTransfer, transferThrough } from "./streams.ts";

const FILES_PER_FOLDER = 100;
const STREAM = "own stream";

// A guest keeps its files in memory.
const fileBytes = (stage: Stage): number => stage.scale(stage.options.place === "host" ? 2048 : 512) * MiB;
const treeFiles = (stage: Stage): number => stage.scale(10_000);

function scratchPath(stage: Stage): string {
  const path = stage.path();
  stage.defer(() => stage.vm.files.remove(path, { recursive: true, ignoreMissing: true }));
  return path;
}

function writeBlocks(stage: Stage, vm: VM, path: string, bytes: number): Promise<unknown> {
  return vm.files.write(path, Readable.from(repeat(stage.block, bytes)));
}

/** Writes a file of 2 GiB through `vm`, and reads it back. */
export async function hugeFileBothWays(stage: Stage, vm: VM): Promise<void> {
  const [path, bytes] = [stage.path(), fileBytes(stage)];
  await writeBlocks(stage, vm, path, bytes);
  await checkBytes(vm.files.readStream(path), stage.block, bytes).finally(() => vm.files.remove(path));
}

const read: Workload = {
  name: "files/read",
  title: (stage) => `Reading a file of ${sizeText(fileBytes(stage))}`,
  unit: "MiB/s",
  rounds: 3,
  contenders: {
    guestwire: async (stage) => {
      const [path, bytes] = [scratchPath(stage), fileBytes(stage)];
      await stage.run(["sh", "-c", '"$@" > "$0"', path, ...blocks(stage, bytes)]);
      return () => rate(bytes, () => checkBytes(stage.vm.files.readStream(path), stage.block, bytes));
    },
    [STREAM]: async (stage) => {
      const transfer = stdoutTransfer(stage, fileBytes(stage));
      return () => rate(transfer.bytes, () => transferThrough(stage.vm, transfer));
    },
  },
  targets: [{ of: "guestwire", against: STREAM, atLeast: 0.7 }],
};

const write: Workload = {
  name: "files/write",
  title: (stage) => `Writing a file of ${sizeText(fileBytes(stage))}`,
  unit: "MiB/s",
  rounds: 3,
  contenders: {
    guestwire: async (stage) => async () => {
      const [path, bytes] = [scratchPath(stage), fileBytes(stage)];
      const figure = await rate(bytes, () => writeBlocks(stage, stage.vm, path, bytes));
      const stored = await stage.run([
        "sh",
        "-c",
        '"$1" check "$2" < "$0" && rm "$0"',
        path,
        stage.floor,
        stage.blockFile,
      ]);
      if (Number(stored) !== bytes) throw new Error(`${stored} bytes were stored, and ${bytes} were sent`);
      return figure;
    },
    [STREAM]: async (stage) => {
      const transfer = stdinTransfer(stage, fileBytes(stage));
      return () => rate(transfer.bytes, () => transferThrough(stage.vm, transfer));
    },
  },
  targets: [{ of: "guestwire", against: STREAM, atLeast: 0.7 }],
};

async function hostTree(stage: Stage): Promise<string> {
  const top = join(stage.hostDir, "tree");
  stage.defer(() => rm(top, { recursive: true, force: true }));
  for (let index = 0; index < treeFiles(stage); index++) {
    const folder = join(top, String(Math.floor(index / FILES_PER_FOLDER)));
    if (index % FILES_PER_FOLDER === 0) await mkdir(folder, { recursive: true });
    await writeFile(join(folder, String(index)), stage.block.subarray(index, index + 1024));
  }
  return top;
}

/** Each round copies the tree in and out again, and compares what came back. */
const treeRound =
  (timed: "in" | "out"): Contender =>
  async (stage) => {
    const [tree, inGuest, back] = [await hostTree(stage), scratchPath(stage), join(stage.hostDir, "back")];
    const { files } = stage.vm;
    return async () => {
      const ms = {
        in: await millisecondsOf(() => files.copyIn(tree, inGuest, { recursive: true })),
        out: await millisecondsOf(() => files.copyOut(inGuest, back, { recursive: true })),
      };
      await runOnHost(["sh", "-c", 'diff -r "$0" "$1" && rm -r "$1"', tree, back]);
      await files.remove(inGuest, { recursive: true });
      return (treeFiles(stage) * 1000) / ms[timed];
    };
  };

const tree: Workload = {
  name: "files/tree",
  title: (stage) => `Copying ${treeFiles(stage).toLocaleString("en-US")} files of 1 KiB`,
  unit: "files/s",
  rounds: 1,
  contenders: { "guestwire, in": treeRound("in"), "guestwire, out": treeRound("out") },
};

export const fileWorkloads: Workload[] = [read, write, tree];
