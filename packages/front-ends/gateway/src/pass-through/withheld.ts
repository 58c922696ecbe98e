// Some of an agent's capabilities cannot work through the gateway. They are withheld: left out of the answer to Info,
// and refused as an agent without them would refuse them.
import { type DescMethod, fromBinary, toBinary } from "@bufbuild/protobuf";
import { VMError } from "@guestwire/client";
import { CAPABILITIES, type Capability, InfoResponseSchema, rulesOf } from "@guestwire/protocol";
import { capabilitiesNamedIn, METHODS, methodAt } from "./methods.ts";
import { firstMessage, type Wire } from "./wire.ts";

/** Maps each withheld capability to the reason for it. */
export type Withheld = ReadonlyMap<string, string>;

const because = (reason: string, ...names: Capability[]): [string, string][] => names.map((name) => [name, reason]);
// The Restored call can replace the agent's token, which would lock the gateway out.
const ALWAYS = [
  ...because("use POST /v1/guests/NAME/restored", "restored", "clock"),
  ...because("the gateway finds the guest by the request's path in HTTP", "wire.frames"),
];
/** The capabilities of bidirectional methods, and their sub-capabilities, such as "tunnel.reverse" under "tunnel". */
const BIDIRECTIONAL = METHODS.filter(({ methodKind }) => methodKind === "bidi_streaming").flatMap((method) => {
  const { capability } = rulesOf(method);
  return CAPABILITIES.filter((name) => name === capability || name.startsWith(`${capability}.`));
});
const OVER_HTTP2: Withheld = new Map(ALWAYS);
const OVER_HTTP1: Withheld = new Map([
  ...ALWAYS,
  ...because("it needs HTTP/2 all the way to the gateway", ...BIDIRECTIONAL, "reflection", "wire.grpc"),
]);

export function withheldOver(httpVersionMajor: number): Withheld {
  return httpVersionMajor === 2 ? OVER_HTTP2 : OVER_HTTP1;
}

export function checkMethod(withheld: Withheld, path: string, wire: Wire): void {
  const method = methodAt(path);
  const needs = [
    method && rulesOf(method).capability,
    path.startsWith("/grpc.reflection.") && "reflection",
    wire.protocol === "grpc" && "wire.grpc",
  ];
  refuseAny(
    withheld,
    needs.filter((name) => typeof name === "string"),
  );
}

export function checkStart(withheld: Withheld, method: DescMethod, wire: Wire, body: Buffer): void {
  const [message] = firstMessage(wire, body) ?? [];
  // A search of the raw bytes rules out nearly every request without decoding it.
  if (!message || ![...withheld.keys()].some((capability) => message.includes(capability))) return;
  let needs: string[] | undefined;
  try {
    needs = capabilitiesNamedIn(method, wire, message);
  } catch {
    // A malformed request is forwarded, so that the agent reports what is wrong with it.
  }
  refuseAny(withheld, needs ?? []);
}

export function editInfo(withheld: Withheld, wire: Wire, body: Buffer): Uint8Array {
  const [message, replace] = firstMessage(wire, body) ?? [];
  if (!message || !replace) return body;
  try {
    // Both the JSON and the binary round trip preserve fields that this gateway does not know.
    const info = wire.json ? JSON.parse(message.toString()) : fromBinary(InfoResponseSchema, message);
    info.capabilities = info.capabilities?.filter((capability: string) => !withheld.has(capability));
    return replace(wire.json ? Buffer.from(JSON.stringify(info)) : toBinary(InfoResponseSchema, info));
  } catch (cause) {
    throw new VMError("PROTOCOL_ERROR", "the guest's answer to Info cannot be read", {}, { cause });
  }
}

function refuseAny(withheld: Withheld, capabilities: string[]): void {
  const capability = capabilities.find((each) => withheld.has(each));
  if (capability === undefined) return;
  const message = `the capability "${capability}" does not pass through the gateway: ${withheld.get(capability)}`;
  throw new VMError("UNSUPPORTED", message, { capability, started: "no" });
}
