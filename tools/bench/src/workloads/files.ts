// Measures reading and writing one large file, compared with sending the same bytes through a command's streams.
import { Readable } from "node:stream";
import type { VM } from "@guestwire/client";
import { checkBytes, repeat, sizeText } from "../bytes.ts";
import type { Testbed } from "../testbed.ts";
import { MiB, rate } from "../timing.ts";
import type { Workload } from "../workload.ts";
import { blocks, stdinTransfer, stdoutTransfer, transferThrough } from "./streams.ts";

const STREAM = "own stream";

// A guest keeps its files in memory.
const fileBytes = (testbed: Testbed): number => testbed.scale(testbed.options.place === "host" ? 2048 : 512) * MiB;

export function scratchPath(testbed: Testbed): string {
  const path = testbed.path();
  testbed.defer(() => testbed.vm.files.remove(path, { recursive: true, ignoreMissing: true }));
  return path;
}

function writeBlocks(testbed: Testbed, vm: VM, path: string, bytes: number): Promise<unknown> {
  return vm.files.write(path, Readable.from(repeat(testbed.block, bytes)));
}

/** Writes a file of 2 GiB through `vm`, and reads it back. */
export async function hugeFileBothWays(testbed: Testbed, vm: VM): Promise<void> {
  const [path, bytes] = [testbed.path(), fileBytes(testbed)];
  await writeBlocks(testbed, vm, path, bytes);
  await checkBytes(vm.files.readStream(path), testbed.block, bytes).finally(() => vm.files.remove(path));
}

const read: Workload = {
  name: "files/read",
  title: (testbed) => `Reading a file of ${sizeText(fileBytes(testbed))}`,
  unit: "MiB/s",
  rounds: 3,
  contenders: {
    guestwire: async (testbed) => {
      const [path, bytes] = [scratchPath(testbed), fileBytes(testbed)];
      await testbed.run(["sh", "-c", '"$@" > "$0"', path, ...blocks(testbed, bytes)]);
      return () => rate(bytes, () => checkBytes(testbed.vm.files.readStream(path), testbed.block, bytes));
    },
    [STREAM]: async (testbed) => {
      const transfer = stdoutTransfer(testbed, fileBytes(testbed));
      return () => rate(transfer.bytes, () => transferThrough(testbed.vm, transfer));
    },
  },
  targets: [{ of: "guestwire", against: STREAM, atLeast: 0.8 }],
};

const write: Workload = {
  name: "files/write",
  title: (testbed) => `Writing a file of ${sizeText(fileBytes(testbed))}`,
  unit: "MiB/s",
  rounds: 3,
  contenders: {
    guestwire: async (testbed) => async () => {
      const [path, bytes] = [scratchPath(testbed), fileBytes(testbed)];
      const figure = await rate(bytes, () => writeBlocks(testbed, testbed.vm, path, bytes));
      const stored = await testbed.run([
        "sh",
        "-c",
        '"$1" check "$2" < "$0" && rm "$0"',
        path,
        testbed.floor,
        testbed.blockFile,
      ]);
      if (Number(stored) !== bytes) throw new Error(`${stored} bytes were stored, and ${bytes} were sent`);
      return figure;
    },
    [STREAM]: async (testbed) => {
      const transfer = stdinTransfer(testbed, fileBytes(testbed));
      return () => rate(transfer.bytes, () => transferThrough(testbed.vm, transfer));
    },
  },
  targets: [{ of: "guestwire", against: STREAM, atLeast: 0.8 }],
};

export const fileWorkloads: Workload[] = [read, write];
