// Measures a connection through a tunnel, compared with a direct connection and with the same program's stdin and
// stdout.
import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { checkBytes, repeat, sizeText } from "../bytes.ts";
import { startInetd } from "../floor.ts";
import type { Testbed } from "../testbed.ts";
import { latency, MiB } from "../timing.ts";
import type { Contender, Target, Workload } from "../workload.ts";
import {
  feed,
  stdinTransfer,
  stdoutTransfer,
  type Transfer,
  timedTransfers,
  transferOver,
  transferThrough,
} from "./streams.ts";

const PINGS = 1000;
const [DIAL, FORWARD, STREAM] = ["guestwire, dial", "guestwire, forward", "own stream"];
const NEAR_OWN_STREAM: Target[] = [DIAL, FORWARD].map((of) => ({ of, against: STREAM, atLeast: 0.8 }));

const bulkBytes = (testbed: Testbed): number => testbed.scale(512) * MiB;
const socketTo = (port: number): Socket => connect({ host: "127.0.0.1", port, allowHalfOpen: true, noDelay: true });

async function forwarded(testbed: Testbed, port: number): Promise<number> {
  const forward = await testbed.vm.forward(port);
  testbed.defer(() => forward.close());
  return forward.localPort;
}

function echoTransfer(testbed: Testbed, bytes: number): Transfer {
  const check: Transfer["check"] = (output) => checkBytes(output, testbed.block, bytes);
  return { command: ["cat"], bytes, input: () => repeat(testbed.block, bytes), check };
}

function bulk(name: string, what: string, plan: typeof echoTransfer, targets?: Target[]): Workload {
  const timed = timedTransfers((testbed) => plan(testbed, bulkBytes(testbed)));
  const onHost = {
    [DIAL]: timed(async (testbed, { command, input, check }) => {
      const port = await startInetd(testbed, command);
      return async () => {
        const tunnel = await testbed.vm.dial(port);
        await Promise.all([feed(tunnel.writable, input()), check(tunnel.readable)]).finally(() => tunnel.close());
      };
    }),
    [FORWARD]: timed(async (testbed, transfer) => {
      const port = await forwarded(testbed, await startInetd(testbed, transfer.command));
      return () => transferOver(socketTo(port), transfer);
    }),
    [STREAM]: timed(async (testbed, transfer) => () => transferThrough(testbed.vm, transfer)),
    direct: timed(async (testbed, transfer) => {
      const port = await startInetd(testbed, transfer.command);
      return () => transferOver(socketTo(port), transfer);
    }),
  };
  const title = (testbed: Testbed): string => `${sizeText(bulkBytes(testbed))} ${what}`;
  return { name, title, unit: "MiB/s", rounds: 3, contenders: {}, onHost, targets };
}

const roundTrips =
  (route: (testbed: Testbed, port: number) => Promise<number>): Contender =>
  async (testbed) => {
    const port = await route(testbed, await startInetd(testbed, ["cat"]));
    return async () => {
      const socket = socketTo(port);
      const figure = await latency(testbed.scale(PINGS), () => {
        socket.write("x");
        return once(socket, "data");
      });
      await once(socket.end(), "close");
      return figure;
    };
  };

export const tunnelWorkloads: Workload[] = [
  bulk("tunnel/download", "from a server", stdoutTransfer, NEAR_OWN_STREAM),
  bulk("tunnel/upload", "to a server", stdinTransfer, NEAR_OWN_STREAM),
  bulk("tunnel/echo", "to a server and back", echoTransfer),
  {
    name: "tunnel/round-trip",
    title: "One byte to a server and back, p50",
    unit: "ms",
    rounds: 3,
    contenders: {},
    onHost: { [FORWARD]: roundTrips(forwarded), direct: roundTrips(async (_stage, port) => port) },
  },
];
