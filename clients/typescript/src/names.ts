// Lets calls accept an execution's name in place of its id. The name is resolved once and the call then uses the id, so
// a retry of the call cannot reach a later execution that has taken the same name.
import { GENERATED_ID_PATTERN, ProcessService } from "@guestwire/protocol";
import type { CallOptions } from "./api/options.ts";
import type { ExecutionRecord } from "./api/records.ts";
import type { Executions } from "./api/vm.ts";
import { toRecord } from "./convert/records.ts";
import { brokenReply } from "./error.ts";
import { checkId, ExecutionCalls } from "./executions.ts";
import { ignoreIfGone } from "./starts.ts";
import type { Channel } from "./wire/channel.ts";

type LookUpOptions = CallOptions & { instanceId?: string };

/** Resolves a name to an id. Text that names no execution is returned as it is, so the call itself reports it. */
export async function idOf(channel: Channel, idOrName: string, options: LookUpOptions = {}): Promise<string> {
  if (!mayBeName(channel, idOrName)) return idOrName;
  return (await recordOf(channel, idOrName, options).catch(ignoreIfGone))?.id ?? idOrName;
}

export async function recordOf(
  channel: Channel,
  idOrName: string,
  { instanceId, signal }: LookUpOptions = {},
): Promise<ExecutionRecord> {
  const request = { id: checkId(idOrName), instanceId, orName: mayBeName(channel, idOrName) };
  const record = toRecord((await channel.call(ProcessService.method.get, request, { signal })).record);
  if (request.orName && record.id !== idOrName && record.name !== idOrName)
    throw brokenReply(`it answered about another execution than ${idOrName}`);
  return record;
}

export function executionsByName(channel: Channel): Executions {
  const calls = new ExecutionCalls(channel);
  return {
    get: (id, options) => recordOf(channel, id, options),
    list: (options) => calls.list(options),
    wait: async (id, options) => calls.wait(await idOf(channel, id, options), options),
    cancel: async (id, options) => calls.cancel(await idOf(channel, id, options), options),
    kill: async (id, signal, options) => calls.kill(await idOf(channel, id, options), signal, options),
    release: async (id, options) => calls.release(await idOf(channel, id, options), options),
    readOutput: async (id, options) => calls.readOutput(await idOf(channel, id, options), options),
  };
}

function mayBeName(channel: Channel, text: string): boolean {
  return channel.has("names") && !GENERATED_ID_PATTERN.test(text);
}
