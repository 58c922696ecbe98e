// A connection through a tunnel, beside the same connection made directly, and the same program's own streams.
import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { checkBytes, repeat, sizeText } from "../bytes.ts";
import { startInetd } from "../floor.ts";
import type { Stage } from "../stage.ts";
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

const bulkBytes = (stage: Stage): number => stage.scale(512) * MiB;
const socketTo = (port: number): Socket => connect({ host: "127.0.0.1", port, allowHalfOpen: true, noDelay: true });

async function forwarded(stage: Stage, port: number): Promise<number> {
  const forward = await stage.vm.forward(port);
  stage.defer(() => forward.close());
  return forward.localPort;
}

function echoTransfer(stage: Stage, bytes: number): Transfer {
  const check: Transfer["check"] = (output) => checkBytes(output, stage.block, bytes);
  return { command: ["cat"], bytes, input: () => repeat(stage.block, bytes), check };
}

function bulk(name: string, what: string, plan: typeof echoTransfer, targets?: Target[]): Workload {
  const timed = timedTransfers((stage) => plan(stage, bulkBytes(stage)));
  const onHost = {
    [DIAL]: timed(async (stage, { command, input, check }) => {
      const port = await startInetd(stage, command);
      return async () => {
        const tunnel = await stage.vm.dial(port);
        await Promise.all([feed(tunnel.writable, input()), check(tunnel.readable)]).finally(() => tunnel.close());
      };
    }),
    [FORWARD]: timed(async (stage, transfer) => {
      const port = await forwarded(stage, await startInetd(stage, transfer.command));
      return () => transferOver(socketTo(port), transfer);
    }),
    [STREAM]: timed(async (stage, transfer) => () => transferThrough(stage.vm, transfer)),
    direct: timed(async (stage, transfer) => {
      const port = await startInetd(stage, transfer.command);
      return () => transferOver(socketTo(port), transfer);
    }),
  };
  const title = (stage: Stage): string => `${sizeText(bulkBytes(stage))} ${what}`;
  return { name, title, unit: "MiB/s", rounds: 3, contenders: {}, onHost, targets };
}

const roundTrips =
  (route: (stage: Stage, port: number) => Promise<number>): Contender =>
  async (stage) => {
    const port = await route(stage, await startInetd(stage, ["cat"]));
    return async () => {
      const socket = socketTo(port);
      const figure = await latency(stage.scale(PINGS), () => {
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
