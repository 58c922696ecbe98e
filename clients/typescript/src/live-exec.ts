// Runs an `exec` that has `onStdout` or `onStderr`. An Exec call gives no output before its end, and an observer can
// neither slow the program nor be sure to get every byte. So this kind of `exec` runs as an owner's stream, and the
// client itself applies the limits and defaults of an Exec.

import type { Child } from "./api/handles.ts";
import type { ExecOptions, OutputCallback, SpawnOptions } from "./api/options.ts";
import type { ExecResult, ExecutionRecord, OutputChunk, PartialResult } from "./api/records.ts";
import { Capture } from "./capture.ts";
import { isFinal } from "./convert/records.ts";
import { execRequest } from "./convert/requests.ts";
import { newDecoder } from "./convert/text.ts";
import { hasCode, VMError } from "./error.ts";
import { expectationOf } from "./exec.ts";
import { type Expectation, overflowError, partialResult, resultOrThrow } from "./results.ts";
import type { Spawner } from "./spawn.ts";
import { onAbort, optional, within } from "./waiting.ts";
import type { Channel } from "./wire/channel.ts";

/**
 * The owner key for a chosen id. It is fixed, so that a repeat of the call counts as the same owner, and reads the
 * output again.
 */
const OWNER_OF_A_CHOSEN_ID = "exec";
const STREAMS = ["stdout", "stderr"] as const;

export async function liveExec(channel: Channel, spawner: Spawner, options: ExecOptions): Promise<ExecResult> {
  const { signal } = options;
  const expectation = expectationOf(channel, options);
  const child = await spawner.spawn(asSpawn(channel, options));
  const output = new KeptOutput(expectation);
  const callbacks = new Callbacks(options);
  let stopped: Promise<ExecutionRecord> | undefined;
  const stop = (): void => {
    stopped ??= optional(child.cancel());
  };
  const stopListening = onAbort(signal, stop);
  if (signal?.aborted) stop();
  try {
    for await (const event of child.events()) {
      if (event.stream === "gap") {
        output.hasGap = true;
        continue;
      }
      const fitting = output.add(event);
      if (output.overflowed) stop();
      await callbacks.deliver(event.stream, fitting);
      if (callbacks.failure) stop();
    }
    // If the limit fell inside a character, the decoder is not flushed, so that the text does not end in U+FFFD.
    if (!output.overflowed) for (const stream of STREAMS) await callbacks.deliver(stream, undefined);
  } catch (error) {
    // The record says more than the stream's error does, and the caller gets the output so far with it.
    if (!(hasCode(error, "INTERRUPTED") && isFinal(child.record))) throw callbacks.failure?.error ?? error;
    output.hasGap = true;
  } finally {
    stopListening();
  }
  if (callbacks.failure) {
    stop();
    await Promise.allSettled([stopped]);
    throw callbacks.failure.error;
  }
  await stopped;
  const result = output.result(child.record);
  if (signal?.aborted && stopped) throw abortedError(child, result, signal);
  if (output.overflowed) throw overflowError(result, expectation);
  return resultOrThrow(result, expectation);
}

/** Gives a stream the defaults of an Exec, and refuses what the backend would refuse of one. */
function asSpawn(channel: Channel, options: ExecOptions): SpawnOptions {
  const { stdin } = execRequest(options);
  const refuseBeyond = (
    limitValue: number,
    value = 0,
    names: { option: string; field: string; limit: string },
  ): void => {
    if (value <= limitValue) return;
    const { option, field, limit } = names;
    const message = `${option} has ${value} bytes, and ${limit} is ${limitValue}: stream it instead`;
    throw new VMError("INVALID_ARGUMENT", message, { field, limit, limitValue, started: "no" });
  };
  refuseBeyond(channel.limit("maxExecStdinBytes"), stdin?.length, {
    option: "stdin",
    field: "stdin",
    limit: "max_exec_stdin_bytes",
  });
  refuseBeyond(channel.limit("maxExecOutputBytes"), options.maxOutputBytes, {
    option: "maxOutputBytes",
    field: "max_output_bytes",
    limit: "max_exec_output_bytes",
  });
  return {
    ...options,
    stdin: stdin?.length ? stdin : false,
    timeoutMs: options.timeoutMs ?? channel.limit("execTimeoutMs"),
    afterExit: options.afterExit ?? "leave",
    ownerKey: options.id === undefined ? undefined : OWNER_OF_A_CHOSEN_ID,
  };
}

function abortedError({ id }: Child, result: PartialResult, signal: AbortSignal): VMError {
  const detail = { executionId: id, started: "yes", result } as const;
  return new VMError("ABORTED", `${id} was stopped by its signal`, detail, { cause: signal.reason });
}

/** Calls the caller's functions, one at a time, until one of them throws or the signal fires. */
class Callbacks {
  failure: { error: unknown } | undefined;
  readonly #functions: Record<OutputChunk["stream"], OutputCallback | undefined>;
  readonly #decoders = { stdout: newDecoder(), stderr: newDecoder() };
  readonly #signal: AbortSignal | undefined;

  constructor({ onStdout, onStderr, signal }: ExecOptions) {
    this.#functions = { stdout: onStdout, stderr: onStderr };
    this.#signal = signal;
  }

  /** `bytes` is undefined at the end of the stream. */
  async deliver(stream: OutputChunk["stream"], bytes: Uint8Array | undefined): Promise<void> {
    const callback = this.#functions[stream];
    if (!callback || this.failure || this.#signal?.aborted) return;
    const text = this.#decoders[stream].decode(bytes, { stream: bytes !== undefined });
    if (text === "") return;
    const called = (async () => callback(text))().catch((error) => {
      this.failure = { error };
    });
    // Only the signal can reject this, and that has stopped the program already.
    await within(Number.POSITIVE_INFINITY, called, this.#signal).catch(() => {});
  }
}

/** Keeps the part of the output that an Exec's answer would hold. */
class KeptOutput {
  hasGap = false;
  readonly #captures: Record<OutputChunk["stream"], Capture>;
  readonly #totals = { stdout: 0, stderr: 0 };

  constructor(private readonly expectation: Expectation) {
    const { maxOutputBytes } = expectation;
    this.#captures = { stdout: new Capture(maxOutputBytes), stderr: new Capture(maxOutputBytes) };
  }

  /** The program must be stopped. */
  get overflowed(): boolean {
    return !this.expectation.mayTruncate && this.#room < 0;
  }

  get #room(): number {
    return this.expectation.maxOutputBytes - this.#totals.stdout - this.#totals.stderr;
  }

  /** Returns the part of the chunk that is within the output limit. */
  add({ stream, bytes }: OutputChunk): Uint8Array {
    const fitting = this.expectation.mayTruncate ? bytes : bytes.subarray(0, Math.max(this.#room, 0));
    this.#captures[stream].add(fitting);
    this.#totals[stream] += bytes.length;
    return fitting;
  }

  result(record: ExecutionRecord): PartialResult {
    const max = this.expectation.maxOutputBytes;
    // Each stream has half of the limit, and whatever the other does not need.
    const out = this.#excerpt("stdout", Math.max(Math.ceil(max / 2), max - this.#captures.stderr.total));
    const err = this.#excerpt("stderr", Math.max(Math.floor(max / 2), max - this.#captures.stdout.total));
    const truncated = this.hasGap || out.cut !== null || err.cut !== null;
    const { exit } = record;
    return partialResult({
      stdout: out.bytes,
      stderr: err.bytes,
      exit,
      record,
      truncated,
      stdoutCut: out.cut,
      stderrCut: err.cut,
    });
  }

  #excerpt(stream: OutputChunk["stream"], share: number): ReturnType<Capture["excerpt"]> {
    const capture = this.#captures[stream];
    const dropped = this.#totals[stream] - capture.total;
    const excerpt = capture.excerpt(share);
    return dropped > 0 ? { ...excerpt, cut: { offset: capture.total, bytes: dropped } } : excerpt;
  }
}
