// A connection through a forwarded port, beside the same connection made directly.
import { once } from "node:events";
import { connect } from "node:net";
import { pipeline } from "node:stream/promises";
import { checkBytes, repeat, sizeText } from "../bytes.ts";
import { startProgram } from "../programs.ts";
import type { Stage } from "../stage.ts";
import { latency, MiB, rate } from "../timing.ts";
import type { Contender, Round, Workload } from "../workload.ts";

const PINGS = 1000;
const ECHO = "(socket) => socket.pipe(socket)";
/** Sends the file that is its first argument, as many times as its second says. */
const SOURCE = `(socket) => stream.Readable.from(Array(Number(process.argv[2])).fill(fs.readFileSync(process.argv[1]))).pipe(socket.resume())`;

const bulkBytes = (stage: Stage): number => stage.scale(256) * MiB;
const dial = (port: number) => connect({ host: "127.0.0.1", port, allowHalfOpen: true, noDelay: true });

function bothWays(handler: string, round: (stage: Stage, port: number) => Round): Record<string, Contender> {
  const serve = async (stage: Stage): Promise<number> => {
    const script = `const server = net.createServer({ allowHalfOpen: true, noDelay: true }, ${handler});
      server.listen(0, "127.0.0.1", () => console.log(String(server.address().port)))`;
    const repeats = String(bulkBytes(stage) / stage.block.length);
    const { child } = startProgram(stage, [process.execPath, "-e", script, stage.blockFile, repeats]);
    return Number(await once(child.stdout, "data"));
  };
  return {
    guestwire: async (stage) => {
      const forward = await stage.vm.forward(await serve(stage));
      stage.defer(() => forward.close());
      return round(stage, forward.localPort);
    },
    direct: async (stage) => round(stage, await serve(stage)),
  };
}

export const tunnelWorkloads: Workload[] = [
  {
    name: "tunnel/download",
    title: (stage) => `${sizeText(bulkBytes(stage))} from a server`,
    unit: "MiB/s",
    rounds: 3,
    contenders: {},
    onHost: bothWays(
      SOURCE,
      (stage, port) => () => rate(bulkBytes(stage), () => checkBytes(dial(port).end(), stage.block, bulkBytes(stage))),
    ),
  },
  {
    name: "tunnel/echo",
    title: (stage) => `${sizeText(bulkBytes(stage))} to a server and back`,
    unit: "MiB/s",
    rounds: 3,
    contenders: {},
    onHost: bothWays(ECHO, (stage, port) => () => {
      const [socket, bytes] = [dial(port), bulkBytes(stage)];
      return rate(bytes, () =>
        Promise.all([pipeline(repeat(stage.block, bytes), socket), checkBytes(socket, stage.block, bytes)]),
      );
    }),
  },
  {
    name: "tunnel/round-trip",
    title: "One byte to a server and back, p50",
    unit: "ms",
    rounds: 3,
    contenders: {},
    onHost: bothWays(ECHO, (stage, port) => async () => {
      const socket = dial(port);
      const figure = await latency(stage.scale(PINGS), () => {
        socket.write("x");
        return once(socket, "data");
      });
      await once(socket.end(), "close");
      return figure;
    }),
  },
];
