// The agent's HTTP protocols, through generated clients that know nothing else of guestwire.
import { type Client, createClient } from "@connectrpc/connect";
import { ProcessService } from "@guestwire/protocol/schema";
import { type Protocol, stockTransport } from "../stock-client.ts";
import { TOKEN } from "../testbed.ts";
import { rate } from "../timing.ts";
import type { Contender, Target, Workload } from "../workload.ts";
import { clientTransfer, streamInOpenSsh } from "./other-clients.ts";
import type { Transfer } from "./streams.ts";
import { roundsOfSandboxd, TRUE, warmRounds } from "./true.ts";

const PROTOCOLS: Protocol[] = ["Connect", "gRPC"];
const nameOf = (protocol: Protocol): string => `stock ${protocol} client`;

/**
 * Uses the same client, kind of socket and authentication as the sandboxd contender, so that only the server differs.
 */
const exec =
  (protocol: Protocol): Contender =>
  async (testbed) => {
    const { vm } = await testbed.agentOnTcp();
    const process = createClient(ProcessService, stockTransport(testbed, protocol, vm.target, TOKEN));
    return warmRounds(testbed, async () => {
      const exit = (await process.exec({ command: TRUE })).record?.exit?.kind;
      if (exit?.case !== "code" || exit.value !== 0) throw new Error(`${TRUE} ended with ${JSON.stringify(exit)}`);
    });
  };

const stdout =
  (protocol: Protocol): Contender =>
  async (testbed) => {
    const process = createClient(ProcessService, stockTransport(testbed, protocol, testbed.vm.target));
    const transfer = clientTransfer(testbed);
    return () => rate(transfer.bytes, () => transfer.check(outputOf(process, transfer)));
  };

async function* outputOf(process: Client<typeof ProcessService>, transfer: Transfer): AsyncIterable<Uint8Array> {
  const [command, ...args] = transfer.command;
  for await (const { kind } of process.stream({ execution: { case: "start", value: { command, args } } })) {
    if (kind.case === "output") yield kind.value.data;
  }
}

function inEachProtocol(contender: (protocol: Protocol) => Contender): Record<string, Contender> {
  return Object.fromEntries(PROTOCOLS.map((protocol) => [nameOf(protocol), contender(protocol)]));
}

function targets(bound: Omit<Target, "of">): Target[] {
  return PROTOCOLS.map((protocol) => ({ of: nameOf(protocol), ...bound }));
}

export const stockWorkloads: Workload[] = [
  {
    name: "stock/exec",
    title: "Run /bin/true from a stock client, p50",
    unit: "ms",
    contenders: { ...inEachProtocol(exec), sandboxd: roundsOfSandboxd },
    targets: targets({ against: "sandboxd", atMost: 2 }),
  },
  {
    name: "stock/stdout",
    title: "Stream stdout to a stock client",
    unit: "MiB/s",
    rounds: 3,
    contenders: { ...inEachProtocol(stdout), OpenSSH: streamInOpenSsh },
    targets: targets({ against: "OpenSSH", atLeast: 0.5 }),
  },
];
