// Bulk output and input. Every contender runs the same program, and its bytes are checked in the same way.
import { connect, type Socket } from "node:net";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import type { VM } from "@guestwire/client";
import type { Command } from "@guestwire/image";
import { checkBytes, repeat, sizeText } from "../bytes.ts";
import { startFloor } from "../floor.ts";
import { startProgram } from "../programs.ts";
import type { Stage } from "../stage.ts";
import { MiB, rate } from "../timing.ts";
import type { Contender, Workload } from "../workload.ts";

export interface Transfer {
  command: Command;
  bytes: number;
  input: () => Iterable<Uint8Array> | AsyncIterable<Uint8Array>;
  check(output: AsyncIterable<Uint8Array>): Promise<void>;
}

const bulkBytes = (stage: Stage): number => stage.scale(1024) * MiB;
const lineCount = (stage: Stage): number => stage.scale(1_000_000);

/** A program that prints the stage's random block over and over. */
export function blocks(stage: Stage, bytes: number): Command {
  return ["cat", ...Array<string>(bytes / stage.block.length).fill(stage.blockFile)];
}

export function stdoutTransfer(stage: Stage, bytes = bulkBytes(stage)): Transfer {
  const check: Transfer["check"] = (output) => checkBytes(output, stage.block, bytes);
  return { command: blocks(stage, bytes), bytes, input: () => [], check };
}

export function stdinTransfer(stage: Stage, bytes = bulkBytes(stage)): Transfer {
  const check: Transfer["check"] = async (output) => {
    const count = await text(output);
    if (Number(count) !== bytes) throw new Error(`the program counted ${JSON.stringify(count)} of ${bytes} bytes`);
  };
  return { command: [stage.floor, "check", stage.blockFile], bytes, input: () => repeat(stage.block, bytes), check };
}

export function linesTransfer(stage: Stage): Transfer {
  const count = lineCount(stage);
  const lines = Buffer.from(Array.from({ length: count }, (_, line) => `line ${line}\n`).join(""));
  const check: Transfer["check"] = (output) => checkBytes(output, lines, lines.length);
  return { command: [stage.floor, "lines", String(count)], bytes: lines.length, input: () => [], check };
}

export async function feed(stream: WritableStream<Uint8Array>, pieces: ReturnType<Transfer["input"]>): Promise<void> {
  const writer = stream.getWriter();
  for await (const piece of pieces) await writer.write(piece);
  await writer.close();
}

export async function transferThrough(vm: VM, transfer: Omit<Transfer, "bytes">): Promise<void> {
  const [command, ...args] = transfer.command;
  const child = await vm.spawn({ command, args });
  const [exit] = await Promise.all([child.exit, feed(child.stdin, transfer.input()), transfer.check(child.stdout)]);
  if (exit.kind !== "exited" || exit.code !== 0) throw new Error(`${command} ended with ${JSON.stringify(exit)}`);
}

export async function transferLocally(stage: Stage, prefix: readonly string[], transfer: Transfer): Promise<void> {
  const { child, succeeded } = startProgram(stage, [...prefix, ...transfer.command] as unknown as Command);
  await Promise.all([succeeded, pipeline(transfer.input(), child.stdin), transfer.check(child.stdout)]);
}

/** `socket` leads to the transfer's program. */
export function transferOver(socket: Socket, { input, check }: Transfer): Promise<unknown> {
  return Promise.all([pipeline(input(), socket), check(socket)]);
}

/** Gets ready, untimed, and gives the work of one round. */
type Carrier = (stage: Stage, transfer: Transfer) => Promise<() => Promise<unknown>>;

/** Makes contenders that carry the same transfer, each in its own way, and give its rate. */
export function timedTransfers(plan: (stage: Stage) => Transfer): (carrier: Carrier) => Contender {
  return (carrier) => async (stage) => {
    const transfer = plan(stage);
    const work = await carrier(stage, transfer);
    return () => rate(transfer.bytes, work);
  };
}

function contendersFor(plan: (stage: Stage) => Transfer): Pick<Workload, "unit" | "contenders" | "onHost"> {
  const timed = timedTransfers(plan);
  return {
    unit: "MiB/s",
    contenders: { guestwire: timed(async (stage, transfer) => () => transferThrough(stage.vm, transfer)) },
    onHost: {
      "guestwire over TCP": timed(async (stage, transfer) => {
        const { vm } = await stage.agentOnTcp();
        return () => transferThrough(vm, transfer);
      }),
      floor: timed(async (stage, transfer) => {
        const path = await startFloor(stage, "relay", transfer.command);
        return () => transferOver(connect({ path, allowHalfOpen: true }), transfer);
      }),
      child_process: timed(async (stage, transfer) => () => transferLocally(stage, [], transfer)),
      OpenSSH: timed(async (stage, transfer) => {
        const { command } = await stage.ssh();
        return () => transferLocally(stage, command, transfer);
      }),
    },
  };
}

export const streamWorkloads: Workload[] = [
  {
    name: "stream/stdout",
    title: (stage) => `${sizeText(bulkBytes(stage))} of random stdout`,
    ...contendersFor(stdoutTransfer),
    rounds: 3,
    targets: [{ of: "guestwire", against: "OpenSSH", atLeast: 1.5 }],
    charted: true,
  },
  {
    name: "stream/stdin",
    title: (stage) => `${sizeText(bulkBytes(stage))} of random stdin`,
    ...contendersFor(stdinTransfer),
    rounds: 3,
    targets: [{ of: "guestwire", against: "OpenSSH", atLeast: 1 }],
    charted: true,
  },
  {
    name: "stream/lines",
    title: (stage) => `${lineCount(stage).toLocaleString("en-US")} one-line writes`,
    ...contendersFor(linesTransfer),
    rounds: 3,
    targets: [{ of: "guestwire", against: "OpenSSH", atLeast: 1 }],
    charted: true,
  },
];
