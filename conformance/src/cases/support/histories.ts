// No case can restore a snapshot. But a backend cannot tell a restore from a caller that tells of more than it has done.
import { fromBinary, type MessageInitShape } from "@bufbuild/protobuf";
import { type Greeting, GreetingSchema, type HistorySchema, SystemService } from "@guestwire/protocol";
import type { Case, Context } from "../../case.ts";
import { GREETING } from "../../frames/bytes.ts";
import type { RawCaller } from "../../frames/caller.ts";
import { answerOf, begin, connectInFrames, NEEDS, opening, requestBytes } from "./frames.ts";

export type History = MessageInitShape<typeof HistorySchema>;

export const INFO = SystemService.method.info;
export const IN_FRAMES: NonNullable<Case["needs"]> = [...NEEDS, "snapshots"];

export async function connectionWithOneCall(t: Context): Promise<RawCaller> {
  const caller = await connectInFrames(t);
  await instanceAfter(t, undefined, caller);
  return caller;
}

/** A connection as its caller knows it, or would know it if it had made `more` calls after a snapshot. */
export function known({ greeting, lastNumber }: RawCaller, more = 0): { name: Uint8Array; arrivedCall: number } {
  return { name: greeting.connectionName, arrivedCall: lastNumber + more };
}

/** What the caller would know if it had made another call after a snapshot. */
export function withOneCallMore(caller: RawCaller): History {
  return { instanceId: caller.greeting.instanceId, connections: [known(caller, 1)] };
}

/** What Info says in a call that tells of `history`, by default on a new connection. */
export async function instanceAfter(t: Context, history?: History, on?: RawCaller): Promise<string | undefined> {
  const caller = on ?? (await connectInFrames(t));
  const answers = await answerOf(
    t,
    await begin(t, caller, opening(t, INFO, { history }), requestBytes(INFO, {})),
    INFO,
  );
  if (!on) caller.close();
  return answers[0]?.instanceId;
}

/** Fills with each Greeting that comes from now on. */
export function laterGreetings(caller: RawCaller): Greeting[] {
  const greetings: Greeting[] = [];
  caller.onFrame = (type, _, payload) => {
    if (type === GREETING) greetings.push(fromBinary(GreetingSchema, payload));
  };
  return greetings;
}
