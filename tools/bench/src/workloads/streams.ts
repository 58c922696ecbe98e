// Bulk output and input. Every contender runs the same program, and its bytes are checked in the same way.
import { connect, type Socket } from "node:net";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import type { VM } from "@guestwire/client";
import type { Command } from "@guestwire/image";
import { checkBytes, repeat, sizeText } from "../bytes.ts";
import { startFloor } from "../floor.ts";
import { startProgram } from "../programs.ts";
import type { Testbed } from "../testbed.ts";
import { MiB, rate } from "../timing.ts";
import type { Contender, Workload } from "../workload.ts";

export interface Transfer {
  command: Command;
  bytes: number;
  input: () => Iterable<Uint8Array> | AsyncIterable<Uint8Array>;
  check(output: AsyncIterable<Uint8Array>): Promise<void>;
}

const bulkBytes = (testbed: Testbed): number => testbed.scale(1024) * MiB;
const lineCount = (testbed: Testbed): number => testbed.scale(1_000_000);

/** A program that prints the testbed's random block over and over. */
export function blocks(testbed: Testbed, bytes: number): Command {
  return ["cat", ...Array<string>(bytes / testbed.block.length).fill(testbed.blockFile)];
}

export function stdoutTransfer(testbed: Testbed, bytes = bulkBytes(testbed)): Transfer {
  const check: Transfer["check"] = (output) => checkBytes(output, testbed.block, bytes);
  return { command: blocks(testbed, bytes), bytes, input: () => [], check };
}

export function stdinTransfer(testbed: Testbed, bytes = bulkBytes(testbed)): Transfer {
  const check: Transfer["check"] = async (output) => {
    const count = await text(output);
    if (Number(count) !== bytes) throw new Error(`the program counted ${JSON.stringify(count)} of ${bytes} bytes`);
  };
  return {
    command: [testbed.floor, "check", testbed.blockFile],
    bytes,
    input: () => repeat(testbed.block, bytes),
    check,
  };
}

export function linesTransfer(testbed: Testbed): Transfer {
  const count = lineCount(testbed);
  const lines = Buffer.from(Array.from({ length: count }, (_, line) => `line ${line}\n`).join(""));
  const check: Transfer["check"] = (output) => checkBytes(output, lines, lines.length);
  return { command: [testbed.floor, "lines", String(count)], bytes: lines.length, input: () => [], check };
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

export async function transferLocally(testbed: Testbed, prefix: readonly string[], transfer: Transfer): Promise<void> {
  const { child, succeeded } = startProgram(testbed, [...prefix, ...transfer.command] as unknown as Command);
  await Promise.all([succeeded, pipeline(transfer.input(), child.stdin), transfer.check(child.stdout)]);
}

/** Runs a transfer over a socket that is connected to the transfer's program. */
export function transferOver(socket: Socket, { input, check }: Transfer): Promise<unknown> {
  return Promise.all([pipeline(input(), socket), check(socket)]);
}

/** Sets up one way of carrying a transfer, untimed, and returns the work of one round. */
type Carrier = (testbed: Testbed, transfer: Transfer) => Promise<() => Promise<unknown>>;

/** Makes contenders that carry the same transfer, each in its own way, and give its rate. */
export function timedTransfers(plan: (testbed: Testbed) => Transfer): (carrier: Carrier) => Contender {
  return (carrier) => async (testbed) => {
    const transfer = plan(testbed);
    const work = await carrier(testbed, transfer);
    return () => rate(transfer.bytes, work);
  };
}

function contendersFor(plan: (testbed: Testbed) => Transfer): Pick<Workload, "unit" | "contenders" | "onHost"> {
  const timed = timedTransfers(plan);
  return {
    unit: "MiB/s",
    contenders: { guestwire: timed(async (testbed, transfer) => () => transferThrough(testbed.vm, transfer)) },
    onHost: {
      "guestwire over TCP": timed(async (testbed, transfer) => {
        const { vm } = await testbed.agentOnTcp();
        return () => transferThrough(vm, transfer);
      }),
      floor: timed(async (testbed, transfer) => {
        const path = await startFloor(testbed, "relay", transfer.command);
        return () => transferOver(connect({ path, allowHalfOpen: true }), transfer);
      }),
      child_process: timed(async (testbed, transfer) => () => transferLocally(testbed, [], transfer)),
      OpenSSH: timed(async (testbed, transfer) => {
        const { command } = await testbed.ssh();
        return () => transferLocally(testbed, command, transfer);
      }),
    },
  };
}

export const streamWorkloads: Workload[] = [
  {
    name: "stream/stdout",
    title: (testbed) => `${sizeText(bulkBytes(testbed))} of random stdout`,
    ...contendersFor(stdoutTransfer),
    rounds: 3,
    targets: [{ of: "guestwire", against: "OpenSSH", atLeast: 1.5 }],
    charted: true,
  },
  {
    name: "stream/stdin",
    title: (testbed) => `${sizeText(bulkBytes(testbed))} of random stdin`,
    ...contendersFor(stdinTransfer),
    rounds: 3,
    targets: [{ of: "guestwire", against: "OpenSSH", atLeast: 1 }],
    charted: true,
  },
  {
    name: "stream/lines",
    title: (testbed) => `${lineCount(testbed).toLocaleString("en-US")} one-line writes`,
    ...contendersFor(linesTransfer),
    rounds: 3,
    targets: [{ of: "guestwire", against: "OpenSSH", atLeast: 1 }],
    charted: true,
  },
];
