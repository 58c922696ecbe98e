// Looks up pass-through methods in the protocol's schema, so that the gateway needs no list of its own.
import { type DescField, type DescMethod, type DescService, fromBinary, fromJsonString } from "@bufbuild/protobuf";
import { type ReflectMessage, reflect } from "@bufbuild/protobuf/reflect";
import * as protocol from "@guestwire/protocol";
import type { Wire } from "./wire.ts";

const REQUIRED_FIELD = "required_capabilities";

export const METHODS: readonly DescMethod[] = Object.values<unknown>(protocol)
  .filter((value): value is DescService => (value as DescService | undefined)?.kind === "service")
  .flatMap(({ methods }) => methods);

const BY_PATH = new Map(METHODS.map((method) => [pathOf(method), method]));

export function pathOf({ parent, name }: DescMethod): string {
  return `/${parent.typeName}/${name}`;
}

/** Undefined for a method of a standard gRPC service or of a newer schema. Such methods are passed through too. */
export function methodAt(path: string): DescMethod | undefined {
  return BY_PATH.get(path);
}

/**
 * Whether the method takes a single request that has `required_capabilities`, as the methods that start a program do.
 */
export function namesCapabilities({ methodKind, input }: DescMethod): boolean {
  const isOrHolds = (field: DescField): boolean =>
    field.name === REQUIRED_FIELD || (field.message?.fields.some(({ name }) => name === REQUIRED_FIELD) ?? false);
  return methodKind !== "bidi_streaming" && input.fields.some(isOrHolds);
}

/** Throws if the request cannot be decoded. */
export function capabilitiesNamedIn({ input }: DescMethod, { json }: Wire, request: Buffer): string[] {
  const message = json
    ? fromJsonString(input, request.toString(), { ignoreUnknownFields: true })
    : fromBinary(input, request);
  return namedIn(reflect(input, message));
}

function namedIn(message: ReflectMessage): string[] {
  return message.fields.flatMap((field) => {
    if (field.fieldKind === "list" && field.name === REQUIRED_FIELD) return [...message.get(field)].map(String);
    return field.fieldKind === "message" && message.isSet(field) ? namedIn(message.get(field)) : [];
  });
}
