// gRPC's health and reflection services.
import { setTimeout } from "node:timers/promises";
import { createRegistry, type DescFile, type DescService, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import { FileDescriptorProtoSchema } from "@bufbuild/protobuf/wkt";
import { Code } from "@connectrpc/connect";
import { ErrorDetailSchema } from "@guestwire/protocol";
import type { Agent } from "../../agent.ts";
import { Fault, quote } from "../../fault.ts";
import { Health, HealthCheckResponse_ServingStatus as Serving } from "../../gen/grpc/health/v1/health_pb.ts";
import {
  ServerReflection,
  type ServerReflectionRequest,
  type ServerReflectionResponseSchema,
} from "../../gen/grpc/reflection/v1/reflection_pb.ts";
import { UNREAD_BYTES } from "../metering/meter.ts";
import { pathOf, type Route, streaming, unary } from "../route.ts";

const WATCH_INTERVAL_MS = 500;
/** The memory for the schema's descriptors, in all the encodings that exist while they are being sent. */
const REFLECTION_ANSWER_BYTES = 256 * 1024;
const MAX_REFLECTION_REQUEST_LENGTH = 4096;
const REFLECTION_PATH = pathOf(ServerReflection.method.serverReflectionInfo);

/** Older tools call reflection as v1alpha, with the same messages. */
export const REFLECTION_ALIAS = { path: REFLECTION_PATH.replace(".v1.", ".v1alpha."), of: REFLECTION_PATH };

export function standardRoutes(agent: Agent, own: readonly DescService[]): Route[] {
  const services = [...own, Health, ServerReflection];
  const statusOf = (name: string): Serving => {
    if (name !== "" && !services.some(({ typeName }) => typeName === name)) return Serving.SERVICE_UNKNOWN;
    return agent.engine.closed ? Serving.NOT_SERVING : Serving.SERVING;
  };
  // Made at the first call, since few agents ever get one.
  let reflect: ReturnType<typeof reflector> | undefined;
  const reflection = streaming(ServerReflection.method.serverReflectionInfo, (_call, send) => {
    let ended = (): void => {};
    const done = new Promise<void>((resolve) => {
      ended = resolve;
    });
    return {
      receive: (request) => {
        // The request's size is limited because the answer echoes it.
        if (JSON.stringify(request).length > MAX_REFLECTION_REQUEST_LENGTH)
          throw new Fault("INVALID_ARGUMENT", "the request is too long");
        reflect ??= reflector(services);
        return send({ validHost: request.host, originalRequest: request, messageResponse: reflect(request) });
      },
      ended,
      done,
    };
  });
  return [
    unary(Health.method.check, ({ service }) => {
      const status = statusOf(service);
      if (status === Serving.SERVICE_UNKNOWN)
        throw new Fault("NOT_FOUND", `there is no service ${quote(service)}`, { field: "service" });
      return { status };
    }),
    streaming(Health.method.watch, (call, send) => ({
      receive: async ({ service }) => {
        for (let last: Serving | undefined; !call.closed; await setTimeout(WATCH_INTERVAL_MS)) {
          const status = statusOf(service);
          if (status !== last) await send({ status });
          last = status;
        }
      },
      done: new Promise((resolve) => call.onClose(resolve)),
    })),
    { ...reflection, heldBytes: UNREAD_BYTES + REFLECTION_ANSWER_BYTES },
  ];
}

type Answer = MessageInitShape<typeof ServerReflectionResponseSchema>["messageResponse"];

function reflector(services: readonly DescService[]): (request: ServerReflectionRequest) => Answer {
  const files = withImports([...services.map(({ file }) => file), ErrorDetailSchema.file]);
  const registry = createRegistry(...files);
  const describe = (file: DescFile | undefined): Answer => {
    if (!file)
      return {
        case: "errorResponse",
        value: { errorCode: Code.NotFound, errorMessage: "no such file, symbol or extension" },
      };
    // Generated code leaves the import list out of each descriptor.
    const protos = withImports([file]).map((each) => ({
      ...each.proto,
      dependency: each.dependencies.map(({ proto }) => proto.name),
    }));
    return {
      case: "fileDescriptorResponse",
      value: { fileDescriptorProto: protos.map((proto) => toBinary(FileDescriptorProtoSchema, proto)) },
    };
  };
  return ({ messageRequest: asked }) => {
    switch (asked.case) {
      case "listServices":
        return {
          case: "listServicesResponse",
          value: { service: services.map(({ typeName }) => ({ name: typeName })) },
        };
      case "fileByFilename":
        return describe(files.find(({ proto }) => proto.name === asked.value));
      case "fileContainingSymbol":
        // The registry does not list methods and fields, so those are found through the name of their parent.
        return describe((registry.get(asked.value) ?? registry.get(asked.value.replace(/\.[^.]*$/, "")))?.file);
      case "allExtensionNumbersOfType":
        return registry.getMessage(asked.value)
          ? { case: "allExtensionNumbersResponse", value: { baseTypeName: asked.value } }
          : describe(undefined);
      default:
        return describe(undefined);
    }
  };
}

function withImports(roots: readonly DescFile[]): DescFile[] {
  const files = new Set(roots);
  for (const file of files) for (const imported of file.dependencies) files.add(imported);
  return [...files];
}
