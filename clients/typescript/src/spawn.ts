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
import { Follower, type Followers } from "./stream/follower.ts";
import { ChildHandle, TerminalHandle } from "./stream/handles.ts";
import { HeldOutput } from "./stream/held-output.ts";
import { onAbort, optional, throwIfAborted, within } from "./waiting.ts";
import type { Channel } from "./wire/channel.ts";

const MANUAL_ACK = { auto: false, manual: true };
// How long `dispose` lets the streams bring the last output of what it stopped.
const LAST_OUTPUT_WAIT_MS = 2000;

/** Makes the handles of streamed executions. */
export class Spawner {
  readonly followers: Followers;
  readonly #channel: Channel;
  readonly #starts: Starts;

  constructor(channel: Channel, starts: Starts) {
    this.#channel = channel;
    this.#starts = starts;
    this.followers = { live: new Set(), held: new HeldOutput(channel), inputs: new DetachedInputs() };
  }

  async spawn(options: SpawnOptions): Promise<Child> {
    const request = spawnRequest(options, { openStdin: options.stdin !== false });
    const { stdin = true } = options;
    const bytes = typeof stdin === "boolean" ? undefined : toBytes("stdin", stdin);
    const follower = await this.#start(options, request);
    if (bytes) {
      // A repeated start may find that some of the input is there already.
      optional(follower.input.write(bytes.subarray(follower.ending.record.input?.offset)));
      optional(follower.input.end());
      if (options.detached) this.followers.inputs.add(follower.seat.caller.id, follower.input);
    }
    return new ChildHandle(follower, { onGap: options.onGap });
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
    // Asked first, so that a mistake does not take an execution from its owner.
    const record = await recordOf(this.#channel, id, options);
    const present = record.terminal;
    if (!present) throw new VMError("INVALID_STATE", `${id} has no terminal: use attach`, { executionId: record.id });
    const fromHistory = options.cursor === undefined;
    const wantsScreen = fromHistory && !isFinal(record) && this.#channel.has("screen");
    const about = { id: record.id, instanceId: options.instanceId };
    // An owner uses only the cursor of this first screen.
    const request = readOnly ? { ...about, ...size } : { ...about, scrollbackLines: 0 };
    const screen = wantsScreen ? await getScreen(this.#channel, request, options.signal) : undefined;
    const follower = await this.#join(record.id, { ...options, cursor: screen?.cursor ?? options.cursor });
    const terminal = new TerminalHandle(follower, { onGap, readOnly, fromHistory });
    if (!readOnly && (cols ?? rows) !== undefined) await terminal.resize(cols ?? present.cols, rows ?? present.rows);
    if (!screen) return terminal;
    try {
      // What was printed until this caller became the owner may hold queries, so it is drawn and not replayed.
      follower.beginWith(readOnly ? screen : await getScreen(this.#channel, follower.seat.caller, options.signal));
    } catch (error) {
      await terminal.detach().catch(() => {});
      throw error;
    }
    return terminal;
  }

  /** Stops what this client started, and frees all that the backend keeps for it. */
  async stopAndFreeAll(refusal: VMError, reconnectMs?: number): Promise<void> {
    const stopped = await this.#starts.stopAll(refusal, reconnectMs);
    const reading = [...this.followers.live].filter((follower) => follower.responsible);
    await within(LAST_OUTPUT_WAIT_MS, Promise.allSettled(reading.map((follower) => follower.ending.result.promise)));
    for (const [{ id, instanceId, ownerKey, confirm }, record] of stopped) {
      // A later epoch is another owner's, which may still want the ending.
      if (record.ownerEpoch > 1) continue;
      if (ownerKey) this.followers.held.add({ id, instanceId, ownerKey, ownerEpoch: record.ownerEpoch }, record);
      else confirm();
    }
    await this.followers.held.freeAll(reconnectMs);
  }

  #start(options: StreamSettings, request: SpawnInit): Promise<Follower> {
    const channel = this.#channel;
    const { signal, detached } = options;
    const ownerKey = detached ? "" : checkKey(options.ownerKey);
    const manualAck = choice("ack", options.ack, MANUAL_ACK) ?? false;
    request.willConfirm = !detached && channel.has("confirm");
    return this.#starts.run({ ...options, ownerKey }, (start) => {
      const { id, instanceId, retries } = start;
      const following = { id, instanceId, ownerKey, cursor: 0, manualAck, start };
      const follower = new Follower(channel, following, this.followers);
      const send = async (giveUp: AbortSignal | undefined): Promise<Follower> => {
        if (!detached) return opened(follower, giveUp, request);
        const call = { signal: giveUp, retries };
        follower.adopt((await channel.call(ProcessService.method.spawn, { ...request, id, instanceId }, call)).record);
        return follower;
      };
      // Nobody will read its output, and unread output is kept.
      const detailOf = (): VMErrorDetail => {
        follower.discardOutput();
        return {};
      };
      return sendAbortable(channel, start, signal, { send, detailOf });
    });
  }

  async #join(id: string, options: AttachOptions): Promise<Follower> {
    const { readOnly, takeover, signal, instanceId = "" } = options;
    throwIfAborted(signal);
    if (readOnly && (takeover || options.ownerKey)) throw invalid("readOnly", "excludes takeover and ownerKey");
    const following = {
      id: checkId(id),
      instanceId,
      ownerKey: readOnly ? "" : checkKey(options.ownerKey),
      cursor: whole("cursor", options.cursor ?? 0, Number.MAX_SAFE_INTEGER),
      manualAck: choice("ack", options.ack, MANUAL_ACK) ?? false,
      takeover,
      resumes: options.resumes,
    };
    const follower = new Follower(this.#channel, following, this.followers);
    if (!readOnly) return opened(follower, signal);
    follower.adopt((await this.#channel.call(ProcessService.method.get, { id, instanceId }, { signal })).record);
    return follower;
  }
}

async function opened(follower: Follower, signal: AbortSignal | undefined, start?: SpawnInit): Promise<Follower> {
  const stopListening = onAbort(signal, () => follower.close(aborted(signal as AbortSignal)));
  await follower.open(start).finally(stopListening);
  return follower;
}

function checkKey(key: string | undefined): string {
  if (key === "") throw invalid("ownerKey", "is empty: leave it out to get a random one");
  return key ?? randomId();
}
