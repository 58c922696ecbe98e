// The work that each other client is given, and the TypeScript client's rounds of the same.
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { checkBytes } from "../bytes.ts";
import type { Stage } from "../stage.ts";
import { MiB, rate } from "../timing.ts";
import type { Contender } from "../workload.ts";
import { blocks, transferThrough } from "./streams.ts";

const CALLS = 200;

const streamBytes = (stage: Stage): number => stage.scale(512) * MiB;

export const streamInTypeScript: Contender = async (stage) => () => {
  const bytes = streamBytes(stage);
  const check = (output: AsyncIterable<Uint8Array>): Promise<void> => checkBytes(output, stage.block, bytes);
  const transfer = { command: blocks(stage, bytes), bytes, input: () => [], check };
  return rate(bytes, () => transferThrough(stage.vm, transfer));
};

export async function execArguments(stage: Stage): Promise<string[]> {
  return ["exec", String(stage.scale(CALLS))];
}

export async function streamArguments(stage: Stage): Promise<string[]> {
  const block = join(stage.hostDir, "client-block");
  await writeFile(block, stage.block);
  return ["stream", block, String(streamBytes(stage)), ...blocks(stage, streamBytes(stage))];
}
