// The part of sandboxd's process.proto that the suite uses. Each oneof is given as plain fields, which is the same on the wire.
import type { DescService } from "@bufbuild/protobuf";
import { describeService, type Messages } from "../describe-service.ts";

const MESSAGES: Messages = {
  Empty: {},
  Duration: { seconds: [1, "int64"], nanos: [2, "int32"] },
  Variable: { key: [1, "string"], value: [2, "string"] },
  Config: { command: [1, "string", "repeated"], env_vars: [2, "Variable", "repeated"], cwd: [3, "string"] },
  Pty: { cols: [1, "uint32"], rows: [2, "uint32"] },
  Init: { process_id: [1, "int32"] },
  Exit: { exit_code: [1, "int32"] },
  Start: { config: [1, "Config"], pty: [2, "Pty"] },
  Event: { init: [1, "Init"], stdout: [2, "bytes"], stderr: [3, "bytes"], exit: [4, "Exit"] },
  ExecuteWithLimits: { config: [1, "Config"], time_limit: [4, "Duration"] },
  Executed: {
    exit_code: [1, "int32"],
    stdout: [2, "bytes"],
    stderr: [3, "bytes"],
    termination_reason: [4, "int32"],
    stdout_truncated: [6, "bool"],
    stderr_truncated: [7, "bool"],
  },
  WriteStdin: { process_id: [1, "int32"], input: [2, "bytes"], eof: [3, "Empty"] },
  SendSignal: { process_id: [1, "int32"], signal: [2, "int32"] },
  ResizeTTY: { process_id: [1, "int32"], cols: [2, "uint32"], rows: [3, "uint32"] },
};

/** Each method's answer. Its request is the message with the method's name. */
const ANSWERS = {
  Start: "Event",
  ExecuteWithLimits: "Executed",
  WriteStdin: "Empty",
  SendSignal: "Empty",
  ResizeTTY: "Empty",
};

export interface Event {
  init?: { processId: number };
  stdout: Uint8Array;
  stderr: Uint8Array;
  exit?: { exitCode: number };
}

export interface Executed {
  exitCode: number;
  stdout: Uint8Array;
  stderr: Uint8Array;
  terminationReason: number;
  stdoutTruncated: boolean;
  stderrTruncated: boolean;
}

export const TIME_LIMIT_EXCEEDED = 2;

/** What `createClient` makes of the service. */
export interface SandboxdClient {
  start(request: object): AsyncIterable<Event>;
  executeWithLimits(request: object): Promise<Executed>;
  writeStdin(request: object): Promise<unknown>;
  sendSignal(request: object): Promise<unknown>;
  resizeTTY(request: object): Promise<unknown>;
}

export function sandboxdService(): DescService {
  const methods = Object.entries(ANSWERS).map(([name, output]) => ({
    name,
    input: name,
    output,
    serverStreaming: name === "Start",
  }));
  return describeService("process.v1", "ProcessService", methods, MESSAGES);
}
