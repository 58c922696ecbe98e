// The adapter for `--sandboxd`: it runs commands through the gRPC ProcessService of Kubernetes' sandboxd.
import { posix } from "node:path";
import { Code, ConnectError, createClient } from "@connectrpc/connect";
import { signalNumber } from "@guestwire/protocol";
import { cut } from "../frames/bytes.ts";
import { fail } from "../run/assertions.ts";
import { type Adapter, lacking, requireFields } from "./adapter.ts";
import {
  type Backend,
  BackendError,
  type Bytes,
  type Chunk,
  type Command,
  type Ending,
  type ExecCommand,
  type Need,
  type Result,
  type Running,
  type SpawnCommand,
  Unsupported,
} from "./backend.ts";
import { fromRpcError } from "./errors.ts";
import { execBySpawn, running } from "./running.ts";
import { type Event, type SandboxdClient, sandboxdService, TIME_LIMIT_EXCEEDED } from "./sandboxd-schema.ts";
import { bindTransport, openChannel } from "./transport.ts";

export interface SandboxdOptions {
  /** sandboxd's gRPC address: HOST:PORT, or a URL. */
  sandboxd: string;
  token?: string;
}

// "exit-signal" is missing because sandboxd reports a signal as the code 128 + n. "cancel" is missing because the only
// way to stop a program is to close its stream, and then no ending arrives.
const OFFERS: Need[] = ["stream", "live-input", "start-error", "env", "timeout", "signal", "terminal"];
const SIGNALS = [2, 9, 15];
const WRITE_BYTES = 256 << 10;
/** The statuses with which sandboxd refuses a program or a working directory. */
const START_FAILURES = [Code.NotFound, Code.PermissionDenied, Code.InvalidArgument];

interface Peer {
  client: SandboxdClient;
  offers: ReadonlySet<string>;
  /** sandboxd's root folder. Programs start here by default, and cannot start outside it. */
  root: string;
}

/** A working directory is judged only if `scratch` lies within sandboxd's root folder. */
export async function sandboxdAdapter(
  { sandboxd, token }: SandboxdOptions,
  scratch: string,
  run: AbortSignal,
): Promise<Adapter> {
  const service = sandboxdService();
  const url = sandboxd.includes("://") ? sandboxd : `http://${sandboxd}`;
  const offers = new Set<string>(OFFERS);
  let root = "/";
  const open: Adapter["open"] = async (signal) => {
    signal.throwIfAborted();
    const channel = openChannel(url, { protocol: "grpc", encoding: "binary", http: "2" });
    signal.addEventListener("abort", () => void channel.close());
    const client = createClient(service, bindTransport(channel.transport, token, signal));
    return { backend: backendOn({ client: client as unknown as SandboxdClient, offers, root }) };
  };
  const { stdout } = await (await open(run)).backend.exec({ command: "/bin/sh", args: ["-c", "pwd -P"] });
  root = String(stdout).replace(/\n$/, "");
  if (isWithin(root, scratch)) offers.add("cwd");
  return { name: "sandboxd", offers, open, async close() {} };
}

function backendOn(peer: Peer): Backend {
  return {
    spawn: (command) => spawn(peer, command),
    // sandboxd has three calls that run a program. Only Start takes input and leaves a background child running, so
    // Start is used unless there is a deadline.
    async exec(request) {
      if (request.timeoutMs !== undefined) return executeWithLimit(peer, request, request.timeoutMs);
      return execBySpawn((command) => spawn(peer, command), request);
    },
  };
}

async function executeWithLimit(peer: Peer, command: ExecCommand, timeoutMs: number): Promise<Result> {
  if (command.stdin?.length) throw new Unsupported("cannot express a deadline together with input");
  const timeLimit = { seconds: BigInt(Math.floor(timeoutMs / 1000)), nanos: (timeoutMs % 1000) * 1e6 };
  const answer = await peer.client.executeWithLimits({ config: configOf(peer, command), timeLimit }).catch(refusal);
  if (answer.stdoutTruncated || answer.stderrTruncated)
    throw new Unsupported("cannot carry this much output, and says so");
  return {
    status: answer.terminationReason === TIME_LIMIT_EXCEEDED ? "timed_out" : "exited",
    exit: { code: answer.exitCode },
    stdout: Buffer.from(answer.stdout),
    stderr: Buffer.from(answer.stderr),
  };
}

async function spawn(peer: Peer, command: SpawnCommand): Promise<Running> {
  if (command.timeoutMs !== undefined) throw new Unsupported("cannot express a deadline for a streamed program");
  const { client } = peer;
  const events = client.start({ config: configOf(peer, command), pty: command.terminal })[Symbol.asyncIterator]();
  const first: Event | undefined = (await events.next().catch(refusal)).value;
  const { processId } = first?.init ?? fail("the stream's first event", "init", "another, or none");

  // A write fails as not_found once the program has ended, and as internal once it has closed its input.
  let writes = Promise.resolve(true);
  const send = (payload: object): Promise<boolean> => {
    writes = writes.then(
      (open) => open && succeeds(client.writeStdin({ processId, ...payload }), Code.NotFound, Code.Internal),
    );
    return writes;
  };
  const write = async (data: Bytes): Promise<void> => {
    await Promise.all(cut(Buffer.from(data), WRITE_BYTES).map((input) => send({ input })));
  };
  const endInput = async (): Promise<void> => void (command.terminal || (await send({ eof: {} })));
  if (!command.openStdin) await endInput();
  return running(output(events), {
    id: "",
    write,
    endInput,
    async signal(value, scope = "process") {
      const signal = typeof value === "string" ? signalNumber(value) : value;
      if (scope !== "process-group" || !SIGNALS.includes(signal as number)) {
        throw new Unsupported("can send only SIGINT, SIGKILL and SIGTERM, and only to the process group");
      }
      return succeeds(client.sendSignal({ processId, signal }), Code.NotFound);
    },
    resize: async (cols, rows) => void (await client.resizeTTY({ processId, cols, rows }).catch(rethrow)),
    cancel: () => Promise.reject(lacking("cancel")),
    hangUp: () => Promise.reject(new Unsupported("cannot express hanging up a terminal")),
  });
}

async function* output(events: AsyncIterator<Event>): AsyncGenerator<Chunk, Ending> {
  for (;;) {
    const { done, value } = await events.next().catch(rethrow);
    if (done) fail("the stream's last event", "exit", "the stream's end");
    if (value.exit) return { status: "exited", exit: { code: value.exit.exitCode } };
    for (const stream of ["stdout", "stderr"] as const) {
      if (value[stream].length > 0) yield { stream, data: value[stream] };
    }
  }
}

function configOf({ offers, root }: Peer, request: Command): object {
  requireFields(request, offers);
  const { command, args = [], env = {}, cwd } = request;
  if (cwd !== undefined && !isWithin(root, cwd))
    throw new Unsupported("cannot express a working directory outside its root folder");
  return { command: [command, ...args], envVars: Object.entries(env).map(([key, value]) => ({ key, value })), cwd };
}

function isWithin(root: string, path: string): boolean {
  return posix.relative(root, path).split("/")[0] !== "..";
}

/** Resolves to false if the call fails with one of the `expected` statuses. */
function succeeds(call: Promise<unknown>, ...expected: Code[]): Promise<boolean> {
  return call.then(
    () => true,
    (error: unknown) => (expected.includes(ConnectError.from(error).code) ? false : rethrow(error)),
  );
}

function refusal(thrown: unknown): never {
  const { code, rawMessage } = ConnectError.from(thrown);
  if (code === Code.ResourceExhausted) throw new Unsupported("cannot carry a request of this size, and says so");
  // sandboxd uses the status Internal both for a failed start and for later errors. Only the message tells them apart.
  if (!START_FAILURES.includes(code) && !/^(cwd:|failed to (start|execute) command)/.test(rawMessage)) rethrow(thrown);
  throw new BackendError(rawMessage, "START_FAILED");
}

function rethrow(error: unknown): never {
  throw fromRpcError(error);
}
