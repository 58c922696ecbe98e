// Much of what a call needs is initialized on first use: the codec of each message, OpenSSL, the files in /etc, and the
// thread that starts programs. If that were left to the first command, it would take several times as long as the
// command itself.
import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import { collectGarbage } from "@guestwire/linux";
import { ExecRequestSchema, ProcessService } from "@guestwire/protocol";
import { warmUpStart } from "../engine/calls/starting.ts";
import type { Engine } from "../engine/engine.ts";
import { binaryDecoder } from "./incoming/binary.ts";
import { fromExec } from "./routes/requests.ts";

/** Does that initialization in advance. It runs no program and leaves no record. */
export function warmUp(engine: Engine): void {
  const { exec, attach } = ProcessService.method;
  for (const { input, output } of [exec, attach]) {
    fromBinary(input, new Uint8Array());
    toBinary(output, create(output));
  }
  const bytes = Buffer.from(toBinary(ExecRequestSchema, create(ExecRequestSchema, { id: "x", command: "true" })));
  const request = binaryDecoder(ExecRequestSchema, bytes, engine.limits, false).decode();
  warmUpStart(engine, fromExec(request as never));
  // Start-up leaves a few MiB of garbage, which V8 would otherwise collect during the first commands.
  collectGarbage();
}
