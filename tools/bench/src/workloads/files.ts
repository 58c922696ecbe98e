// One large file each way, beside the agent's own streams.
import { Readable } from "node:stream";
import type { VM } from "@guestwire/client";
import { checkBytes, repeat, sizeText } from "../bytes.ts";
import type { Stage } from "../stage.ts";
import { MiB, rate } from "../timing.ts";
import type { Workload } from "../workload.ts";
import { blocks, stdinTransfer, stdoutTransfer, transferThrough } from "./streams.ts";

const STREAM = "own stream";

// A guest keeps its files in memory.
const fileBytes = (stage: Stage): number => stage.scale(stage.options.place === "host" ? 2048 : 512) * MiB;

export function scratchPath(stage: Stage): string {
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
  targets: [{ of: "guestwire", against: STREAM, atLeast: 0.8 }],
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
  targets: [{ of: "guestwire", against: STREAM, atLeast: 0.8 }],
};

export const fileWorkloads: Workload[] = [read, write];
