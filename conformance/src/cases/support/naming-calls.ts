import type { Client } from "@connectrpc/connect";
import type { ProcessService } from "@guestwire/protocol";
import type { Context } from "../../case.ts";
import { follow } from "./reader.ts";

export interface Named {
  id: string;
  instanceId?: string;
  ownerKey?: string;
}

/**
 * Lists the calls that take an execution's id and that the backend declares, except Cancel and Release. None of them
 * blocks, or disturbs a running program whose input is open.
 */
export function namingCalls(
  t: Context,
  named: Named,
  process: Client<typeof ProcessService> = t.process,
): [method: string, call: () => Promise<unknown>][] {
  const { id, instanceId } = named;
  const core = {
    Get: () => process.get(named),
    Stream: async () => (await follow(t, id, { instanceId }, process)).close(),
    WriteInput: () => process.writeInput({ ...named, offset: 0n, waitMs: 1 }),
    Ack: () => process.ack(named),
    Signal: () => process.signal({ ...named, signal: { case: "name", value: "CONT" } }),
  };
  const records = {
    Wait: () => process.wait({ ...named, waitMs: 1 }),
    ReadOutput: () => process.readOutput({ ...named, waitMs: 1 }),
  };
  return Object.entries({ ...(t.has("exec") ? core : {}), ...(t.has("records") ? records : {}) });
}
