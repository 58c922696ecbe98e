// Helpers for the cases on detecting a restored snapshot. A caller sends a history, which says how many calls it has
// made on each earlier connection. A backend that has seen fewer calls concludes that it was restored. A case cannot
// restore a snapshot, but it can send a history that claims extra calls, which looks the same to the backend.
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

/** A history's entry for a connection, claiming `more` calls beyond those that were really made. */
export function known({ greeting, lastNumber }: RawCaller, more = 0): { name: Uint8Array; arrivedCall: number } {
  return { name: greeting.connectionName, arrivedCall: lastNumber + more };
}

/** A history that claims one call that the backend has never seen. */
export function withOneCallMore(caller: RawCaller): History {
  return { instanceId: caller.greeting.instanceId, connections: [known(caller, 1)] };
}

/** Calls Info with `history`, by default on a new connection, and returns the instance id in the answer. */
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

/** Returns an array to which each later Greeting on the connection is appended. */
export function laterGreetings(caller: RawCaller): Greeting[] {
  const greetings: Greeting[] = [];
  caller.onFrame = (type, _, payload) => {
    if (type === GREETING) greetings.push(fromBinary(GreetingSchema, payload));
  };
  return greetings;
}
