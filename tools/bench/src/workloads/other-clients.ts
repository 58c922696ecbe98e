// What the Go and Python workloads share: the arguments for their benchmark programs, and the contenders that they are
// compared with.
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Testbed } from "../testbed.ts";
import { MiB, rate } from "../timing.ts";
import type { Contender } from "../workload.ts";
import { stdoutTransfer, type Transfer, transferLocally, transferThrough } from "./streams.ts";

const CALLS = 200;

export const clientTransfer = (testbed: Testbed): Transfer => stdoutTransfer(testbed, testbed.scale(512) * MiB);

export const streamInTypeScript: Contender = async (testbed) => {
  const transfer = clientTransfer(testbed);
  return () => rate(transfer.bytes, () => transferThrough(testbed.vm, transfer));
};

export const streamInOpenSsh: Contender = async (testbed) => {
  const [transfer, ssh] = [clientTransfer(testbed), await testbed.ssh()];
  return () => rate(transfer.bytes, () => transferLocally(testbed, ssh.command, transfer));
};

export async function execArguments(testbed: Testbed): Promise<string[]> {
  return ["exec", String(testbed.scale(CALLS))];
}

export async function streamArguments(testbed: Testbed): Promise<string[]> {
  const block = join(testbed.hostDir, "client-block");
  await writeFile(block, testbed.block);
  const { bytes, command } = clientTransfer(testbed);
  return ["stream", block, String(bytes), ...command];
}
