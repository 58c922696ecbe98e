// Starts or rejoins a durable execution in its guest. A `Handle` gives terminals and plain programs one interface.
import { type AttachOptions, type ExecutionHandle, type Terminal, type VM, VMError } from "@guestwire/client";
import type { Row, Start } from "../store/execution-table.ts";
import { programOf, settingsOf } from "./record.ts";

const END_OF_TRANSMISSION = "\x04";

export interface Handle {
  execution: ExecutionHandle;
  write(bytes: Uint8Array): Promise<void>;
  endInput(): Promise<void>;
  resize(cols: number, rows: number): Promise<void>;
}

export async function startInGuest(vm: VM, { record, instanceId }: Row, start: Start): Promise<Handle> {
  const { env, stdin, terminal } = start.request;
  const options = {
    ...{ ...programOf(start.request), ...settingsOf(start.request), env, instanceId, ownerKey: start.ownerKey },
    // The id is random, so the guest may forget it after a while. `Run` repeats a start only well within that time.
    ...{ id: record.id, generatedId: true },
    ...({ ack: "manual", afterExit: "leave", abandonAfterMs: Number.POSITIVE_INFINITY } as const),
  };
  if (terminal) return ofTerminal(await vm.terminal({ ...options, ...(terminal === true ? {} : terminal) }));
  return ofChild(await vm.spawn({ ...options, stdin: stdin !== false }));
}

export async function joinInGuest(vm: VM, { record, instanceId }: Row, options: AttachOptions): Promise<Handle> {
  const { id, terminal } = record;
  const joining = { ...options, instanceId, ack: "manual" } as const;
  return terminal ? ofTerminal(await vm.terminal({ ...joining, id })) : ofChild(await vm.attach(id, joining));
}

/** If the request gave its input as text, sends the part that the guest has not received yet. */
export async function sendRemainingInput(handle: Handle, { stdin, terminal }: Start["request"]): Promise<void> {
  const { input } = handle.execution.record;
  if (typeof stdin !== "string" || input?.ended) return;
  await handle.write(Buffer.from(stdin).subarray(input?.offset));
  if (!terminal) await handle.endInput();
}

function ofTerminal(terminal: Terminal): Handle {
  return {
    execution: terminal,
    write: (bytes) => terminal.write(bytes),
    endInput: () => terminal.write(END_OF_TRANSMISSION),
    resize: (cols, rows) => terminal.resize(cols, rows),
  };
}

function ofChild(child: Awaited<ReturnType<VM["spawn"]>>): Handle {
  let writer: WritableStreamDefaultWriter<Uint8Array> | undefined;
  let ended: Promise<void> | undefined;
  const stdin = (): WritableStreamDefaultWriter<Uint8Array> => (writer ??= child.stdin.getWriter());
  const refuse = (problem: string): Promise<never> =>
    Promise.reject(new VMError("INVALID_STATE", `${child.id} ${problem}`));
  return {
    execution: child,
    write: (bytes) => (ended ? refuse("has had the end of its input") : stdin().write(bytes)),
    endInput: () => (ended ??= stdin().close()),
    resize: () => refuse("has no terminal to resize"),
  };
}
