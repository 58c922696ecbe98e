import { createFileRegistry, type DescService, fromJson } from "@bufbuild/protobuf";
import { FileDescriptorSetSchema } from "@bufbuild/protobuf/wkt";

/** A field's number and type. The type is a scalar such as "int32", or the name of another message. */
type Field = [number: number, type: string, repeated?: "repeated"];

/** The fields of each message, by name. */
export type Messages = Record<string, Record<string, Field>>;

interface Method {
  name: string;
  input: string;
  output: string;
  clientStreaming?: boolean;
  serverStreaming?: boolean;
}

/** Builds the descriptor of another project's service, for which the suite has no generated code. */
export function describeService(
  protoPackage: string,
  name: string,
  methods: Method[],
  messages: Messages,
): DescService {
  const typeName = (message: string): string => `.${protoPackage}.${message}`;
  const messageType = Object.entries(messages).map(([name, fields]) => ({
    name,
    field: Object.entries(fields).map(([name, [number, type, repeated]]) => ({
      name,
      number,
      label: repeated ? "LABEL_REPEATED" : "LABEL_OPTIONAL",
      ...(type in messages
        ? { type: "TYPE_MESSAGE", typeName: typeName(type) }
        : { type: `TYPE_${type.toUpperCase()}` }),
    })),
  }));
  const method = methods.map(({ input, output, ...rest }) => ({
    ...rest,
    inputType: typeName(input),
    outputType: typeName(output),
  }));
  const file = {
    name: `${name}.proto`,
    package: protoPackage,
    syntax: "proto3",
    messageType,
    service: [{ name, method }],
  };
  const registry = createFileRegistry(fromJson(FileDescriptorSetSchema, { file: [file] }));
  return registry.getService(`${protoPackage}.${name}`) as DescService;
}
