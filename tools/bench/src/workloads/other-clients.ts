// The work that each other client is given, and the rounds of the same that it is compared with.
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Stage } from "../stage.ts";
import { MiB, rate } from "../timing.ts";
import type { Contender } from "../workload.ts";
import { stdoutTransfer, type Transfer, transferLocally, transferThrough } from "./streams.ts";

const CALLS = 200;

export const clientTransfer = (stage: Stage): Transfer => stdoutTransfer(stage, stage.scale(512) * MiB);

export const streamInTypeScript: Contender = async (stage) => {
  const transfer = clientTransfer(stage);
  return () => rate(transfer.bytes, () => transferThrough(stage.vm, transfer));
};

export const streamInOpenSsh: Contender = async (stage) => {
  const [transfer, ssh] = [clientTransfer(stage), await stage.ssh()];
  return () => rate(transfer.bytes, () => transferLocally(stage, ssh.command, transfer));
};

export async function execArguments(stage: Stage): Promise<string[]> {
  return ["exec", String(stage.scale(CALLS))];
}

export async function streamArguments(stage: Stage): Promise<string[]> {
  const block = join(stage.hostDir, "client-block");
  await writeFile(block, stage.block);
  const { bytes, command } = clientTransfer(stage);
  return ["stream", block, String(bytes), ...command];
}
