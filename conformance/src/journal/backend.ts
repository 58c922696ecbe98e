import type { Backend, Running } from "../backend/backend.ts";
import { describeValue } from "./describe.ts";
import type { Call, Journal } from "./journal.ts";
import { failing } from "./transport.ts";

/** Wraps a tool whose own messages the suite cannot see, and records each command and its result. */
export function journalBackend(backend: Backend, journal: Journal): Backend {
  return {
    exec: (command) => journalCall(journal, "exec", command, () => backend.exec(command)),
    async spawn(command) {
      const call = journal.begin("spawn");
      call.sent(describeValue(command));
      return journalRunning(await backend.spawn(command).catch(failing(call)), call);
    },
  };
}

/** Notes a call with one request and one answer, neither of which has a schema. */
export async function journalCall<T>(
  journal: Journal,
  method: string,
  request: object,
  work: () => Promise<T>,
): Promise<T> {
  const call = journal.begin(method);
  call.sent(describeValue(request));
  return finish(call, await work().catch(failing(call)));
}

function finish<T>(call: Call, result: T): T {
  call.received(describeValue(result));
  call.gave(result, ...Object.values(result ?? {}));
  call.ended();
  return result;
}

function journalRunning(running: Running, call: Call): Running {
  const control =
    <Args extends unknown[], T>(name: string, act: (...args: Args) => Promise<T>) =>
    (...args: Args): Promise<T> => {
      call.sent(`${name} ${describeValue(args)}`);
      return act(...args);
    };
  running.onOutput((chunk) => call.received(describeValue(chunk)));
  return {
    ...running,
    finish: async () => finish(call, await running.finish().catch(failing(call))),
    write: control("write", running.write),
    endInput: control("endInput", running.endInput),
    signal: control("signal", running.signal),
    cancel: control("cancel", running.cancel),
    resize: control("resize", running.resize),
    hangUp: control("hangUp", running.hangUp),
  };
}
