// Helpers for the cases that write frames themselves, instead of using a client.
import {
  type DescMessage,
  type DescMethod,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
} from "@bufbuild/protobuf";
import { type End, EndSchema, ProcessService } from "@guestwire/protocol";
import type { Need } from "../../backend/backend.ts";
import type { Context } from "../../case.ts";
import { encode, prefixed } from "../../frames/bytes.ts";
import type { RawCall } from "../../frames/call.ts";
import { type OpenFields, RawCaller } from "../../frames/caller.ts";
import { MiB } from "./programs.ts";

export const { exec: EXEC, get: GET, stream: STREAM, attach: ATTACH } = ProcessService.method;

/**
 * What a frames case needs. Without "resume", its own connection might reach a different backend than `t.process` does.
 */
export const NEEDS: Need[] = ["wire.frames", "resume"];

/** The most concurrent calls that a case opens, even if the backend allows more. */
export const MOST_CALLS = 20_000;

/** A new connection on which the offer has yet to be sent. */
export async function dialRaw(t: Context): Promise<RawCaller> {
  const caller = await RawCaller.dial(t.target, t.journal);
  t.defer(() => caller.close());
  return caller;
}

export async function connectInFrames(t: Context): Promise<RawCaller> {
  return t.within("the Greeting", (await dialRaw(t)).offer());
}

/** The Open of a call to `method`, with the run's token and ample credit. */
export function opening(t: Context, method: DescMethod, fields: OpenFields = {}): OpenFields {
  const authorization = t.token === undefined ? "" : `Bearer ${t.token}`;
  return { path: `/${method.parent.typeName}/${method.name}`, authorization, credit: MiB, ...fields };
}

export function requestBytes<Input extends DescMessage>(
  { input }: { input: Input },
  request: MessageInitShape<Input>,
): Buffer {
  return prefixed(encode(input, request));
}

/** The request of an Exec that runs `script`. */
export function execBytes(t: Context, script: string, id = t.id()): Buffer {
  return requestBytes(EXEC, { ...t.sh(script), id });
}

/** Sends request bytes as credit allows, without sending END. */
export function send(t: Context, call: RawCall, bytes: Buffer, frameBytes?: number): Promise<void> {
  return t.within("credit for the request", call.write(bytes, { frameBytes, giveUp: () => call.ending }));
}

/** Opens a call and sends its whole request. */
export async function begin(t: Context, caller: RawCaller, open: OpenFields, request: Buffer): Promise<RawCall> {
  const call = caller.open(open);
  await send(t, call, request);
  call.end();
  return call;
}

/** Waits for the backend's END. It reads no message, and so gives no credit. */
export async function endOf(t: Context, call: RawCall): Promise<End> {
  await t.within(`the end of call ${call.number}`, call.finished());
  const other = call.wasReset ? "a RESET" : "the end of the connection";
  return fromBinary(EndSchema, call.ending ?? t.fail(`call ${call.number}`, "an END", other));
}

/** Reads an answer to its end, which must be a success. */
export async function answerOf<Output extends DescMessage>(
  t: Context,
  call: RawCall,
  { output }: { output: Output },
): Promise<MessageShape<Output>[]> {
  const messages: MessageShape<Output>[] = [];
  const next = (): Promise<Buffer | undefined> => t.within(`more of call ${call.number}`, call.nextMessage());
  for (let message = await next(); message; message = await next()) messages.push(fromBinary(output, message));
  t.like(`the END of call ${call.number}`, await endOf(t, call), { status: 0, message: "" });
  return messages;
}

/** Checks that the connection still works, by running a command over it. */
export async function expectServing(t: Context, caller: RawCaller): Promise<void> {
  const call = await begin(t, caller, opening(t, EXEC), execBytes(t, "echo served"));
  t.like("a further Exec on the connection", await answerOf(t, call, EXEC), [{ stdout: "served\n" }]);
}

/** The call must end in an error, in a RESET, or with its connection. */
export async function expectNoSuccess(t: Context, what: string, call: RawCall): Promise<void> {
  await t.within(`the end of ${what}`, call.finished());
  t.ok(`${what} does not succeed`, !call.ending || fromBinary(EndSchema, call.ending).status !== 0);
}
