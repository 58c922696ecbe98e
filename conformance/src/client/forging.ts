// Rewrites a backend's answers on their way to the client, to imitate a backend that behaves differently, such as a
// newer one.
import {
  create,
  type DescMessage,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from "@bufbuild/protobuf";
import { type Event, EventSchema, type Execution, ProcessService } from "@guestwire/protocol";
import type { ClientContext } from "./context.ts";
import type { Driver } from "./driver.ts";
import type { ProxiedCall } from "./proxy/index.ts";

/** The changes to make in the backend's answers. */
export interface Forgery {
  /** Changes each record in place, in whichever answer or event it comes. */
  record?(record: Execution): void;
  /** Changes an event in place, and may return others to send before it. */
  event?(kind: Event["kind"]): MessageInitShape<typeof EventSchema>[] | undefined;
}

export async function clientOfForgedBackend(t: ClientContext, forgery: Forgery): Promise<Driver> {
  const proxy = await t.proxy();
  proxy.onCall = (call) => {
    const output = ProcessService.methods.find(({ name }) => name === call.method)?.output;
    if (!output) return call.forward();
    if (output === EventSchema) return call.forwardChanged((message) => forgeEvent(message, forgery));
    return forwardEdited(call, output, (answer) => {
      const { record, records = [] } = answer as { record?: Execution; records?: Execution[] };
      for (const each of record ? [record] : records) forgery.record?.(each);
    });
  };
  return t.client({ target: proxy.target });
}

/** Passes a call on, and lets `edit` change each message of its reply in place. */
export function forwardEdited<Desc extends DescMessage>(
  call: ProxiedCall,
  schema: Desc,
  edit: (answer: MessageShape<Desc>) => void,
): Promise<void> {
  return call.forwardChanged((message) => {
    const answer = fromBinary(schema, message);
    edit(answer);
    return [toBinary(schema, answer)];
  });
}

function forgeEvent(message: Uint8Array, forgery: Forgery): Uint8Array[] {
  const event = fromBinary(EventSchema, message);
  const { kind } = event;
  if (kind.case === "record" || kind.case === "end") forgery.record?.(kind.value);
  const before = forgery.event?.(kind) ?? [];
  return [...before, event].map((each) => toBinary(EventSchema, create(EventSchema, each)));
}
