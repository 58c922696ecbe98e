import { fromBinary } from "@bufbuild/protobuf";
import {
  AttachRequestSchema,
  ConfirmRequestSchema,
  type ExecRequest,
  ExecRequestSchema,
  type SpawnRequest,
  SpawnRequestSchema,
  StreamRequestSchema,
} from "@guestwire/protocol";
import type { ClientContext } from "./context.ts";
import type { Driver } from "./driver.ts";
import type { CallProxy, ProxiedCall } from "./proxy/index.ts";

/** A client behind a proxy that records the client's starts and confirmations. */
export interface WatchedClient {
  client: Driver;
  proxy: CallProxy;
  /** Every start request that the client has sent, in order. */
  starts: (ExecRequest | SpawnRequest)[];
  /** The ids in every Confirm that the client has sent. */
  confirmed: Set<string>;
  /** Decides what becomes of each call once it has been noted. Default: `forward`. */
  onCall(call: ProxiedCall): unknown;
}

export async function watchedClient(t: ClientContext): Promise<WatchedClient> {
  const proxy = await t.proxy();
  const client = await t.client({ target: proxy.target });
  const watched: WatchedClient = { client, proxy, starts: [], confirmed: new Set(), onCall: (call) => call.forward() };
  proxy.onCall = async (call) => {
    const message = await call.firstMessage();
    const start = startIn(call.method, message);
    if (start) watched.starts.push(start);
    if (start?.id) t.id(start.id);
    if (call.method === "Confirm") {
      for (const id of fromBinary(ConfirmRequestSchema, message).ids) watched.confirmed.add(id);
    }
    return watched.onCall(call);
  };
  return watched;
}

function startIn(method: string, message: Uint8Array): ExecRequest | SpawnRequest | undefined {
  if (method === "Exec") return fromBinary(ExecRequestSchema, message);
  if (method === "Spawn") return fromBinary(SpawnRequestSchema, message);
  const opening = method === "Attach" ? fromBinary(AttachRequestSchema, message).kind : undefined;
  const opened = opening?.case === "open" ? opening.value : undefined;
  const execution = (method === "Stream" ? fromBinary(StreamRequestSchema, message) : opened)?.execution;
  return execution?.case === "start" ? execution.value : undefined;
}
