// What callers do in the guest beside running programs: files, tunnels and statistics.
import type { DescMethod } from "@bufbuild/protobuf";
import { timestampNow } from "@bufbuild/protobuf/wkt";
import {
  type BatchRequest,
  type Capability,
  FileService,
  MAX_DIRECTORY_PAGE,
  MAX_READ_BYTES,
  SystemService,
  TunnelService,
} from "@guestwire/protocol";
import type { Agent } from "../../agent.ts";
import { Fault, limitFacts } from "../../fault.ts";
import { diskStats } from "../../stats/disks.ts";
import { kernelStats, privateResidentBytes } from "../../stats/kernel.ts";
import { endpointOf, waitForPort } from "../../tunnel/endpoint.ts";
import { Tunnel } from "../../tunnel/tunnel.ts";
import { type Route, streaming, unary } from "../route.ts";

/** A call on a hung mount outlives its caller, so the bounds on callers do not bound these. */
const MAX_FILE_CALLS = 4096;
/** What a file's description, or the result of one call of a batch, usually takes. */
const ENTRY_BYTES = 512;

/** What the meter needs to know of these methods. See `Route`. */
const TRAITS = new Map<DescMethod, object>([
  [FileService.method.batch, { borrows: true, answerBytes: batchAnswerBytes }],
  [FileService.method.readStream, { givesWay: true }],
  // A tunnel charges for less than the window that a stalled one holds beside its message.
  [TunnelService.method.dial, { borrows: true, heldBytes: 48 * 1024 }],
]);

export function guestRoutes(agent: Agent, connections: () => number): Route[] {
  const { engine, files, capabilities } = agent;
  const tunnels = { open: 0 };
  let fileCalls = 0;

  const admit = (capability: Capability): void => {
    capabilities.require(capability);
    if (engine.closed?.code === "UNAVAILABLE") throw engine.closed;
  };
  const withFiles = async <T>(work: () => Promise<T>): Promise<T> => {
    admit("files");
    if (fileCalls >= MAX_FILE_CALLS)
      throw new Fault(
        "QUOTA_EXCEEDED",
        `${fileCalls} file calls are at work: make fewer at once, or look for a hung mount`,
        limitFacts("maxStreams", engine.limits.maxStreams),
      );
    fileCalls++;
    try {
      return await work();
    } finally {
      fileCalls--;
    }
  };

  const { method } = FileService;
  const plain = [
    "stat",
    "listDirectory",
    "read",
    "write",
    "makeDirectory",
    "makeSymlink",
    "setAttributes",
    "move",
    "remove",
  ] as const;
  const routes: Route[] = [
    ...plain.map(
      (name): Route => ({
        kind: "unary",
        method: method[name],
        borrows: name === "write",
        handle: (request) => withFiles<object>(() => files[name](request as never)),
      }),
    ),
    unary(method.abortWrite, ({ id }) => withFiles(() => files.abortWrite(id))),
    unary(method.batch, (request) => withFiles(() => files.batch(request))),
    streaming(method.readStream, (_call, send) => {
      let begin: ((reading: Promise<void>) => void) | undefined;
      return {
        done: new Promise((resolve) => {
          begin = resolve;
        }),
        receive: (request) => {
          if (!begin) throw new Fault("PROTOCOL_ERROR", "ReadStream takes one request");
          begin(withFiles(() => files.readStream(request, send)));
          begin = undefined;
          return undefined;
        },
      };
    }),

    streaming(TunnelService.method.dial, (call, send) => {
      const tunnel = new Tunnel(engine, tunnels, call, send);
      return {
        done: tunnel.done,
        receive: (request) => {
          capabilities.require("tunnel");
          return tunnel.receive(request);
        },
      };
    }),
    unary(TunnelService.method.waitForPort, async (request, call) => {
      admit("tunnel");
      const waitMs = Math.min(request.waitMs, engine.limits.maxWaitMs);
      return { listening: await waitForPort(endpointOf(request, engine.defaults.workspace), waitMs, call) };
    }),

    unary(SystemService.method.stats, async () => ({
      disks: await diskStats(engine.defaults.workspace),
      time: timestampNow(),
      ...kernelStats(),
      agent: {
        uptimeMs: BigInt(Math.round(performance.now())),
        residentBytes: privateResidentBytes() + BigInt(engine.memory.residentBytes),
        budgetUsedBytes: BigInt(engine.budget.used),
        ...engine.counts,
        connections: connections(),
        uploads: files.uploads.size,
        tunnels: tunnels.open,
        pid: process.pid,
        restarts: agent.keeper.restarts,
      },
    })),
  ];
  return routes.map((route) => ({ ...route, ...TRAITS.get(route.method) }));
}

/** About the most that a batch's answer takes in JSON. A batch that asks for too much is for its handler to refuse. */
function batchAnswerBytes({ calls }: BatchRequest): number {
  let dataBytes = 0;
  let entries = calls.length;
  for (const { kind } of calls) {
    if (kind.case === "read") dataBytes += Number(kind.value.length ?? 0);
    if (kind.case === "listDirectory") entries += kind.value.pageSize;
  }
  return Math.ceil((Math.min(dataBytes, MAX_READ_BYTES) * 4) / 3) + Math.min(entries, MAX_DIRECTORY_PAGE) * ENTRY_BYTES;
}
