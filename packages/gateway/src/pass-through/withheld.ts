// What a guest has and the path to it cannot carry is left out of Info, and refused as an agent without it would.
import { type DescMessage, fromBinary, fromJsonString, type MessageShape, toBinary } from "@bufbuild/protobuf";
import { VMError } from "@guestwire/client";
import {
  type Capability,
  ExecRequestSchema,
  InfoResponseSchema,
  SpawnRequestSchema,
  StreamRequestSchema,
} from "@guestwire/protocol";
import { firstMessage, type Wire } from "./wire.ts";

/** Capabilities, each with the reason. */
export type Withheld = ReadonlyMap<string, string>;

const because = (reason: string, ...names: Capability[]): [string, string][] => names.map((name) => [name, reason]);
// Restored can replace the token, and on this path the token is the gateway's.
const ALWAYS = [
  ...because("use POST /v1/guests/NAME/restored", "restored", "clock"),
  ...because("the gateway finds the guest by the request's path in HTTP", "wire.frames"),
];
const OVER_HTTP2: Withheld = new Map(ALWAYS);
const OVER_HTTP1: Withheld = new Map([
  ...ALWAYS,
  ...because("it needs HTTP/2 all the way to the gateway", "attach", "tunnel", "reflection", "wire.grpc"),
]);

export const INFO = "/guestwire.v1.SystemService/Info";
const NEEDS: [prefix: string, Capability][] = [
  ["/guestwire.v1.SystemService/Restored", "restored"],
  ["/guestwire.v1.ProcessService/Attach", "attach"],
  ["/guestwire.v1.TunnelService/", "tunnel"],
  ["/grpc.reflection.", "reflection"],
];

/** For each call that can start a program, the capabilities that its request relies on. */
export const STARTS = new Map<string, (wire: Wire, message: Buffer) => string[]>([
  ["/guestwire.v1.ProcessService/Exec", (...read) => decode(ExecRequestSchema, ...read).requiredCapabilities],
  ["/guestwire.v1.ProcessService/Spawn", (...read) => decode(SpawnRequestSchema, ...read).requiredCapabilities],
  [
    "/guestwire.v1.ProcessService/Stream",
    (...read) => {
      const { execution } = decode(StreamRequestSchema, ...read);
      return execution.case === "start" ? execution.value.requiredCapabilities : [];
    },
  ],
]);

export function withheldOver(httpVersionMajor: number): Withheld {
  return httpVersionMajor === 2 ? OVER_HTTP2 : OVER_HTTP1;
}

export function checkMethod(withheld: Withheld, method: string, wire: Wire): void {
  const needs = NEEDS.filter(([prefix]) => method.startsWith(prefix)).map(([, capability]) => capability);
  refuseAny(withheld, wire.protocol === "grpc" ? [...needs, "wire.grpc"] : needs);
}

export function checkStart(withheld: Withheld, method: string, wire: Wire, body: Buffer): void {
  const [message] = firstMessage(wire, body) ?? [];
  // Nearly every request is spared the decoding.
  if (!message || ![...withheld.keys()].some((capability) => message.includes(capability))) return;
  let needs: string[] | undefined;
  try {
    needs = STARTS.get(method)?.(wire, message);
  } catch {
    // The guest is the one to say what is wrong with it.
  }
  refuseAny(withheld, needs ?? []);
}

export function editInfo(withheld: Withheld, wire: Wire, body: Buffer): Uint8Array {
  const [message, replace] = firstMessage(wire, body) ?? [];
  if (!message || !replace) return body;
  try {
    // Both ways keep the fields that this gateway does not know.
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

function decode<Desc extends DescMessage>(schema: Desc, { json }: Wire, message: Buffer): MessageShape<Desc> {
  return json ? fromJsonString(schema, message.toString(), { ignoreUnknownFields: true }) : fromBinary(schema, message);
}
