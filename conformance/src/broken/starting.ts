// Faults in starting a program.
import { create } from "@bufbuild/protobuf";
import { ConnectError } from "@connectrpc/connect";
import {
  ErrorDetailSchema,
  type ExecRequest,
  ExecResponseSchema,
  type SpawnRequest,
  StartStep,
  Status,
} from "@guestwire/protocol";
import type { Fault } from "./fault.ts";

export const startingFaults: Fault[] = [
  {
    name: "joins the arguments into a shell string",
    caughtBy: "start/arguments-unchanged",
    start(request) {
      if (request.command === "/bin/sh") return;
      Object.assign(request, { command: "/bin/sh", args: ["-c", [request.command, ...request.args].join(" ")] });
    },
  },
  {
    name: "drops variables that are empty",
    caughtBy: "start/environment-values",
    start(request) {
      request.env = Object.fromEntries(Object.entries(request.env).filter(([, value]) => value));
    },
  },
  {
    name: "passes on its own environment",
    caughtBy: "start/clean-environment",
    start(request) {
      request.env.BACKEND_SETTING = "1";
    },
  },
  { name: "leaks a descriptor", caughtBy: "hygiene/descriptors", start: after("exec 7< /dev/null") },
  { name: "leaves SIGPIPE ignored", caughtBy: "hygiene/signal-state", start: after("trap '' PIPE") },
  {
    name: "reports a missing program as exit code 127",
    caughtBy: "start-failure/missing-program",
    execError: () =>
      create(ExecResponseSchema, { record: { status: Status.EXITED, exit: { kind: { case: "code", value: 127 } } } }),
  },
  {
    name: "blames the program for a missing directory",
    caughtBy: "start-failure/missing-cwd",
    execError(error) {
      const details = error
        .findDetails(ErrorDetailSchema)
        .map((detail) => ({ desc: ErrorDetailSchema, value: { ...detail, step: StartStep.PROGRAM } }));
      throw new ConnectError(error.rawMessage, error.code, undefined, details);
    },
  },
  {
    name: "sends errors with no typed detail",
    caughtBy: "errors/rpc-statuses",
    execError(error) {
      throw new ConnectError(error.rawMessage, error.code);
    },
  },
  { name: "runs a retry twice", caughtBy: "once/repeated-exec", start: ignoring({ id: "" }) },
  { name: "runs a retry after a restart", caughtBy: "once/another-instance", start: ignoring({ instanceId: "" }) },
  {
    name: "forgets a Cancel that came before its start",
    caughtBy: "once/cancel-overtakes-start",
    cancel: (request, real) =>
      real.get({ id: request.id }).then(
        () => real.cancel(request),
        () => ({ record: undefined }),
      ),
  },
  {
    name: "ignores the capabilities that a start relies on",
    caughtBy: "capabilities/required",
    start: ignoring({ requiredCapabilities: [] }),
  },
  { name: "ignores resource limits", caughtBy: "resources/rlimits", start: ignoring({ limits: undefined }) },
  {
    name: "cuts an argument that is too long",
    caughtBy: "limits/max-arg-bytes",
    start(request) {
      request.args = request.args.map((arg) => arg.slice(0, 10_000));
    },
  },
  {
    name: "starts a terminal before it has its size",
    caughtBy: "terminal/size-from-the-start",
    start(request) {
      if ("terminal" in request && request.terminal) Object.assign(request.terminal, { cols: 80, rows: 24 });
    },
  },
];

/** Overwrites fields of a request, whatever the caller put there. */
export function ignoring<Request extends object>(fields: Partial<NoInfer<Request>>): (request: Request) => void {
  return (request) => void Object.assign(request, fields);
}

/** Runs each program from a shell that has first run `script`. */
function after(script: string): (request: ExecRequest | SpawnRequest) => void {
  return (request) => {
    request.args = ["-c", `${script}; exec "$@"`, "sh", request.command, ...request.args];
    request.command = "/bin/sh";
  };
}
