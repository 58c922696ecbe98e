// Notes the protobuf messages of a call in a journal, whatever carries them.
import { type DescMethod, isMessage } from "@bufbuild/protobuf";
import { type Execution, ExecutionSchema, ProcessService } from "@guestwire/protocol";
import { describeMessage } from "./describe.ts";
import type { Call, Journal } from "./journal.ts";

/** The fields by which the messages of ProcessService name an execution, or hold its record. */
interface Shape {
  id?: string;
  record?: unknown;
  execution?: { case?: string; value?: string | Shape };
  kind?: { case?: string; value?: Shape };
}

export function noteRequest(journal: Journal, call: Call, method: DescMethod, message: unknown): void {
  call.sent(describeMessage(method.input, message));
  if (method.parent !== ProcessService) return;
  const { kind } = message as Shape;
  const request = (kind?.case === "open" ? kind.value : (message as Shape)) ?? {};
  const named = request.execution?.value ?? request;
  call.execution ||= typeof named === "string" ? named : named.id;
  call.starts ||= ["Exec", "Spawn"].includes(method.name) || request.execution?.case === "start";
  if (call.starts && call.execution) journal.noteStart(call.execution, call);
}

export function noteAnswer(journal: Journal, call: Call, method: DescMethod, message: object): void {
  const text = describeMessage(method.output, message);
  const { record: field, kind } = message as Shape;
  const record = [field, kind?.value].find((part) => isMessage(part, ExecutionSchema));
  call.gave(message, kind?.value, ...Object.values(message));
  if (!record) {
    call.received(text);
    return;
  }
  const recordText = describeMessage(ExecutionSchema, record);
  call.received(
    text,
    text.replace(recordText, () => outline(record)),
  );
  call.gave(record.exit, record.input, record.usage);
  call.execution ||= record.id;
  journal.noteRecord(call.execution, recordText);
  if (call.starts) journal.noteStart(call.execution, call);
}

function outline({ status, exit, cause }: Execution): string {
  return describeMessage(ExecutionSchema, { status, exit, cause }).replace(/\}$/, ", …}");
}
