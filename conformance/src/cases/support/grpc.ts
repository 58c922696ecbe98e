// The parts of gRPC's standard services that the cases use, described here so that no backend's copy is trusted.
import type { DescMethodBiDiStreaming, DescMethodUnary } from "@bufbuild/protobuf";
import { describeService } from "../../describe-service.ts";

const TYPES = { input: "Request", output: "Response" };

export function healthCheck(): DescMethodUnary {
  return describeService("grpc.health.v1", "Health", [{ name: "Check", ...TYPES }], {
    Request: { service: [1, "string"] },
    Response: { status: [1, "int32"] },
  }).methods[0] as DescMethodUnary;
}

export function reflectionInfo(version: string): DescMethodBiDiStreaming {
  const method = { name: "ServerReflectionInfo", ...TYPES, clientStreaming: true, serverStreaming: true };
  return describeService(`grpc.reflection.${version}`, "ServerReflection", [method], {
    Request: { symbol: [4, "string"], list: [7, "string"] },
    Response: { files: [4, "Files"], services: [6, "Services"] },
    Files: { file: [1, "bytes", "repeated"] },
    Services: { service: [1, "Service", "repeated"] },
    Service: { name: [1, "string"] },
  }).methods[0] as DescMethodBiDiStreaming;
}
