// The caller's side of Kubernetes' sandboxd.
import { createFileRegistry, type DescMethodUnary, fromJson, type JsonObject } from "@bufbuild/protobuf";
import { FileDescriptorSetSchema } from "@bufbuild/protobuf/wkt";
import { Code, ConnectError } from "@connectrpc/connect";
import { startSandboxd } from "@guestwire/testing/peers";
import { stockTransport } from "./stock-client.ts";
import type { Testbed } from "./testbed.ts";

/** The part of sandboxd's process.proto that the benchmark uses. */
const SCHEMA: JsonObject = {
  name: "process.proto",
  package: "process.v1",
  syntax: "proto3",
  messageType: [
    { name: "ProcessConfig", field: [{ name: "command", number: 1, type: "TYPE_STRING", label: "LABEL_REPEATED" }] },
    {
      name: "ExecuteRequest",
      field: [{ name: "config", number: 1, type: "TYPE_MESSAGE", typeName: ".process.v1.ProcessConfig" }],
    },
    { name: "ExecuteResponse", field: [{ name: "exit_code", number: 1, type: "TYPE_INT32" }] },
  ],
  service: [
    {
      name: "ProcessService",
      method: [{ name: "Execute", inputType: ".process.v1.ExecuteRequest", outputType: ".process.v1.ExecuteResponse" }],
    },
  ],
};
const registry = createFileRegistry(fromJson(FileDescriptorSetSchema, { file: [SCHEMA] }));
const EXECUTE = registry.getService("process.v1.ProcessService")?.methods[0] as DescMethodUnary;

/** Starts a fresh sandboxd and connects. The result runs a program, which must succeed. */
export async function connectToSandboxd(testbed: Testbed): Promise<(program: string) => Promise<void>> {
  const { url, token, stop } = await startSandboxd();
  testbed.defer(stop);
  const transport = stockTransport(testbed, "gRPC", url, token);
  const execute = async (command: string[]): Promise<void> => {
    const { message } = await transport.unary(EXECUTE, undefined, undefined, undefined, { config: { command } });
    if (!("exitCode" in message) || message.exitCode !== 0) throw new Error(`sandboxd: ${JSON.stringify(message)}`);
  };
  // guestwire's client calls Info as it connects, so sandboxd too gets one untimed call that runs nothing.
  await execute([]).catch((error) => {
    if (ConnectError.from(error).code !== Code.InvalidArgument) throw error;
  });
  return (program) => execute([program]);
}
