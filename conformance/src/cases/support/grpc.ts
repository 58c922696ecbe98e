import { createFileRegistry, type DescMethodBiDiStreaming, type DescMethodUnary, fromJson } from "@bufbuild/protobuf";
import { FileDescriptorSetSchema } from "@bufbuild/protobuf/wkt";

// The parts of gRPC's standard services that the cases use, described here so that no backend's copy is trusted.

type Field = [name: string, number: number, type: string, repeated?: "repeated"];

export function healthCheck(): DescMethodUnary {
  return describe("grpc.health.v1", "Health", "Check", false, {
    Request: [["service", 1, "TYPE_STRING"]],
    Response: [["status", 1, "TYPE_INT32"]],
  }) as DescMethodUnary;
}

export function reflectionInfo(version: string): DescMethodBiDiStreaming {
  return describe(`grpc.reflection.${version}`, "ServerReflection", "ServerReflectionInfo", true, {
    Request: [
      ["symbol", 4, "TYPE_STRING"],
      ["list", 7, "TYPE_STRING"],
    ],
    Response: [
      ["files", 4, "Files"],
      ["services", 6, "Services"],
    ],
    Files: [["file", 1, "TYPE_BYTES", "repeated"]],
    Services: [["service", 1, "Service", "repeated"]],
    Service: [["name", 1, "TYPE_STRING"]],
  }) as DescMethodBiDiStreaming;
}

function describe(
  pack: string,
  service: string,
  name: string,
  streaming: boolean,
  messages: Record<string, Field[]>,
): unknown {
  const messageType = Object.entries(messages).map(([name, fields]) => ({
    name,
    field: fields.map(([name, number, type, repeated]) => ({
      name,
      number,
      label: repeated ? "LABEL_REPEATED" : "LABEL_OPTIONAL",
      ...(type in messages ? { type: "TYPE_MESSAGE", typeName: `.${pack}.${type}` } : { type }),
    })),
  }));
  const types = { inputType: `.${pack}.Request`, outputType: `.${pack}.Response` };
  const method = [{ name, ...types, clientStreaming: streaming, serverStreaming: streaming }];
  const file = { name: "x.proto", package: pack, syntax: "proto3", messageType, service: [{ name: service, method }] };
  const registry = createFileRegistry(fromJson(FileDescriptorSetSchema, { file: [file] }));
  return registry.getService(`${pack}.${service}`)?.methods[0];
}
