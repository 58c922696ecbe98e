import { ProcessService } from "@guestwire/protocol";
import { sendAbortable } from "./abort.ts";
import type { Child, Terminal } from "./api/handles.ts";
import type { AttachOptions, SpawnOptions, StreamSettings, TerminalOptions } from "./api/options.ts";
import { whole } from "./convert/numbers.ts";
import { isFinal } from "./convert/records.ts";
import { choice, type SpawnInit, spawnRequest, toBytes } from "./convert/requests.ts";
import { aborted, invalid, VMError, type VMErrorDetail } from "./error.ts";
import { checkId } from "./executions.ts";
import { idOf, recordOf } from "./names.ts";
import { randomId } from "./random-id.ts";
import { getScreen } from "./screen.ts";
import type { Starts } from "./starts.ts";
import { DetachedInputs } from "./stream/detached-inputs.ts";
import { ChildHandle, TerminalHandle } from "./stream/handles.ts";
import { HeldOutput } from "./stream/held-output.ts";
import { type Registry, RemoteExecution } from "./stream/remote-execution.ts";
import { onAbort, optional, throwIfAborted, within } from "./waiting.ts";
import type { Channel } from "./wire/channel.ts";

const MANUAL_ACK = { auto: false, manual: true };
// How long `dispose` lets the streams bring the last output of what it stopped.
const LAST_OUTPUT_WAIT_MS = 2000;

/** Makes the handles of streamed executions. */
export class Spawner {
  readonly registry: Registry;
  readonly #channel: Channel;
  readonly #starts: Starts;

  constructor(channel: Channel, starts: Starts) {
    this.#channel = channel;
    this.#starts = starts;
    this.registry = { streaming: new Set(), held: new HeldOutput(channel), inputs: new DetachedInputs() };
  }

  async spawn(options: SpawnOptions): Promise<Child> {
    const request = spawnRequest(options, { openStdin: options.stdin !== false });
    const { stdin = true } = options;
    const bytes = typeof stdin === "boolean" ? undefined : toBytes("stdin", stdin);
    const remote = await this.#start(options, request);
    if (bytes) {
      // A repeated start may find that some of the input is there already.
      optional(remote.input.write(bytes.subarray(remote.ending.record.input?.offset)));
      optional(remote.input.end());
      if (options.detached) this.registry.inputs.add(remote.context.caller.id, remote.input);
    }
    return new ChildHandle(remote, { onGap: options.onGap });
  }

  async attach(id: string, options: AttachOptions): Promise<Child> {
    return new ChildHandle(await this.#join(await idOf(this.#channel, id, options), options), options);
  }

  async terminal(options: TerminalOptions): Promise<Terminal> {
    const { id, cols, rows, onGap, readOnly } = options;
    const size = { cols: whole("cols", cols), rows: whole("rows", rows) };
    if (id === undefined || options.command !== undefined || options.script !== undefined) {
      const misplaced = (["readOnly", "takeover", "cursor"] as const).find((name) => options[name]);
      if (misplaced) throw invalid(misplaced, "is for reattaching: give an id, and no command or script");
      const request = spawnRequest(options, { terminal: { ...size, term: options.term } });
      return new TerminalHandle(await this.#start(options, request), { onGap });
    }
    // The record is checked before joining, so that a wrong id does not take an execution from its owner.
    const record = await recordOf(this.#channel, id, options);
    const present = record.terminal;
    if (!present) throw new VMError("INVALID_STATE", `${id} has no terminal: use attach`, { executionId: record.id });
    const fromHistory = options.cursor === undefined;
    const wantsScreen = fromHistory && !isFinal(record) && this.#channel.has("screen");
    const about = { id: record.id, instanceId: options.instanceId };
    // An owner uses only the cursor of this first screen.
    const request = readOnly ? { ...about, ...size } : { ...about, scrollbackLines: 0 };
    const screen = wantsScreen ? await getScreen(this.#channel, request, options.signal) : undefined;
    const remote = await this.#join(record.id, { ...options, cursor: screen?.cursor ?? options.cursor });
    const terminal = new TerminalHandle(remote, { onGap, readOnly, fromHistory });
    if (!readOnly && (cols ?? rows) !== undefined) await terminal.resize(cols ?? present.cols, rows ?? present.rows);
    if (!screen) return terminal;
    try {
      // Output from before this caller became the owner may hold queries, which the caller's terminal would answer a
      // second time. So that output is replaced by a second drawing of the screen.
      remote.beginWith(readOnly ? screen : await getScreen(this.#channel, remote.context.caller, options.signal));
    } catch (error) {
      await terminal.detach().catch(() => {});
      throw error;
    }
    return terminal;
  }

  /** Stops what this client started, and frees all that the backend keeps for it. */
  async stopAndFreeAll(refusal: VMError, reconnectMs?: number): Promise<void> {
    const stopped = await this.#starts.stopAll(refusal, reconnectMs);
    const reading = [...this.registry.streaming].filter((remote) => remote.startedAndOwned);
    await within(LAST_OUTPUT_WAIT_MS, Promise.allSettled(reading.map((remote) => remote.ending.result.promise)));
    for (const [{ id, instanceId, ownerKey, confirm }, record] of stopped) {
      // A later epoch shows that another owner has come, who may still want the ending.
      if (record.ownerEpoch > 1) continue;
      if (ownerKey) this.registry.held.add({ id, instanceId, ownerKey, ownerEpoch: record.ownerEpoch }, record);
      else confirm();
    }
    await this.registry.held.freeAll(reconnectMs);
  }

  #start(options: StreamSettings, request: SpawnInit): Promise<RemoteExecution> {
    const channel = this.#channel;
    const { signal, detached } = options;
    const ownerKey = detached ? "" : checkKey(options.ownerKey);
    const manualAck = choice("ack", options.ack, MANUAL_ACK) ?? false;
    request.willConfirm = !detached && channel.has("confirm");
    return this.#starts.run({ ...options, ownerKey }, (start) => {
      const { id, instanceId, retries } = start;
      const settings = { id, instanceId, ownerKey, cursor: 0, manualAck, start };
      const remote = new RemoteExecution(channel, settings, this.registry);
      const send = async (giveUp: AbortSignal | undefined): Promise<RemoteExecution> => {
        if (!detached) return opened(remote, giveUp, request);
        const call = { signal: giveUp, retries };
        remote.useRecord(
          (await channel.call(ProcessService.method.spawn, { ...request, id, instanceId }, call)).record,
        );
        return remote;
      };
      // The start was aborted, so nobody will read its output. The backend would keep that for as long as it is
      // unacknowledged.
      const detailOf = (): VMErrorDetail => {
        remote.discardOutput();
        return {};
      };
      return sendAbortable(channel, start, signal, { send, detailOf });
    });
  }

  async #join(id: string, options: AttachOptions): Promise<RemoteExecution> {
    const { readOnly, takeover, signal, instanceId = "" } = options;
    throwIfAborted(signal);
    if (readOnly && (takeover || options.ownerKey)) throw invalid("readOnly", "excludes takeover and ownerKey");
    const settings = {
      id: checkId(id),
      instanceId,
      ownerKey: readOnly ? "" : checkKey(options.ownerKey),
      cursor: whole("cursor", options.cursor ?? 0, Number.MAX_SAFE_INTEGER),
      manualAck: choice("ack", options.ack, MANUAL_ACK) ?? false,
      takeover,
      resumes: options.resumes,
    };
    const remote = new RemoteExecution(this.#channel, settings, this.registry);
    if (!readOnly) return opened(remote, signal);
    remote.useRecord((await this.#channel.call(ProcessService.method.get, { id, instanceId }, { signal })).record);
    return remote;
  }
}

async function opened(
  remote: RemoteExecution,
  signal: AbortSignal | undefined,
  start?: SpawnInit,
): Promise<RemoteExecution> {
  const stopListening = onAbort(signal, () => remote.close(aborted(signal as AbortSignal)));
  await remote.open(start).finally(stopListening);
  return remote;
}

function checkKey(key: string | undefined): string {
  if (key === "") throw invalid("ownerKey", "is empty: leave it out to get a random one");
  return key ?? randomId();
}
