import type { MessageInitShape } from "@bufbuild/protobuf";
import type { WaitUntilReadyRequestSchema, WaitUntilReadyResponse } from "@guestwire/protocol";
import type { Context } from "../../case.ts";
import { casesIn } from "../../case.ts";
import { needProgram } from "./programs.ts";
import { recordWhen, spawnDetached } from "./records.ts";
import { SERVER } from "./server.ts";

type Request = MessageInitShape<typeof WaitUntilReadyRequestSchema>;
export type Sign = NonNullable<Request["sign"]>;

export const text = (value: string): Sign => ({ case: "text", value });
export const pattern = (value: string): Sign => ({ case: "pattern", value });
export const port = (value: number): Sign => ({ case: "port", value });
export const socketPath = (value: string): Sign => ({ case: "socketPath", value });

export const NOT_YET = { ready: false, ended: false };
export const NEVER = { ready: false, ended: true };

export const readyCase = casesIn("ready", ["ready", "detach"]);

export async function spawnServer(t: Context, script: string, address: number | string): Promise<string> {
  await needProgram(t, "perl");
  return spawnDetached(t, t.sh(script, String(address), SERVER));
}

export function wait(t: Context, id: string, sign: Sign, more: Request = {}): Promise<WaitUntilReadyResponse> {
  const waitMs = Math.min(t.patience(15_000), t.limits.maxWaitMs);
  return t.process.waitUntilReady({ id, sign, waitMs, ...(more as object) });
}

export async function printed(t: Context, id: string, bytes: number): Promise<void> {
  await recordWhen(t, `${bytes} bytes of output`, id, (record) => record.outputBytes >= bytes);
}
