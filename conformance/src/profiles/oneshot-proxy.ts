import { createServer } from "node:http2";
import { Code, ConnectError, createClient } from "@connectrpc/connect";
import { connectNodeAdapter } from "@connectrpc/connect-node";
import {
  AfterExit,
  ErrorCode,
  ErrorDetailSchema,
  type ExecRequest,
  Overflow,
  ProcessService,
  Started,
  SystemService,
} from "@guestwire/protocol";
import { openLine } from "../backend/transport.ts";
import { type Listener, listenFor } from "../relay/listen.ts";

/** For tests: a backend that has only Info and Exec and declares only "oneshot", in front of a whole one. */
export async function startOneshotProxy(upstream: string, token?: string): Promise<Listener> {
  const line = openLine(upstream, { protocol: "connect", encoding: "binary", http: "2" });
  const [system, process] = [createClient(SystemService, line.transport), createClient(ProcessService, line.transport)];
  const { limits } = await system.info({}, { headers: token ? { authorization: `Bearer ${token}` } : {} });
  const handler = connectNodeAdapter({
    compressMinBytes: Number.MAX_SAFE_INTEGER,
    readMaxBytes: limits?.maxMessageBytes,
    routes(router) {
      router.rpc(SystemService.method.info, async (request, { requestHeader }) => {
        const info = await system.info(request, { headers: tokenIn(requestHeader) }).catch(rethrow);
        return { ...info, capabilities: ["oneshot"] };
      });
      router.rpc(ProcessService.method.exec, async (request, { signal, requestHeader }) => {
        const refusal = refusalOf(request);
        if (refusal) {
          // A wrong token comes before any other fault.
          await system.info({}, { headers: tokenIn(requestHeader) }).catch(rethrow);
          throw refusal;
        }
        return process
          .exec({ ...request, requiredCapabilities: [] }, { signal, headers: tokenIn(requestHeader) })
          .catch(rethrow);
      });
    },
  });
  const server = createServer((request, response) => {
    // connect-node sets a timer for the deadline, and Node fires at once a timer that is too long for it.
    if (Number(request.headers["connect-timeout-ms"]) >= 2 ** 31) delete request.headers["connect-timeout-ms"];
    handler(request, response);
  });
  const listener = await listenFor(upstream, (socket) => {
    socket.allowHalfOpen = false;
    server.emit("connection", socket);
  });
  return { target: listener.target, close: () => line.close().then(listener.close) };
}

/** As rules 1.4 and 1.12 demand. */
function refusalOf(request: ExecRequest): ConnectError | undefined {
  const { limits } = request;
  const asked = Object.entries({
    exec: request.afterExit === AfterExit.FOLLOW || request.afterExit === AfterExit.KILL,
    user: request.user,
    script: request.script ?? request.scriptArgs.length,
    records: Object.keys(request.labels).length,
    bytes: request.commandBytes.length + request.argsBytes.length + request.cwdBytes.length,
    names: request.name,
    sessions: request.session,
    truncate: request.onOverflow === Overflow.TRUNCATE,
    "limits.memory": limits?.memoryBytes,
    "limits.pids": limits?.pids,
    "limits.cpus": limits?.cpus,
    "limits.rlimits": Object.keys(limits?.rlimits ?? {}).length,
  }).flatMap(([name, value]) => (value ? [name] : []));
  const capability = [...request.requiredCapabilities, ...asked].find((name) => name !== "oneshot");
  if (capability === undefined) return undefined;
  const value = { code: ErrorCode.UNSUPPORTED, capability, id: request.id, started: Started.NO };
  return new ConnectError(`this backend has no ${capability}`, Code.Unimplemented, {}, [
    { desc: ErrorDetailSchema, value },
  ]);
}

function tokenIn(headers: Headers): [string, string][] {
  return [...headers].filter(([name]) => name === "authorization");
}

function rethrow(error: unknown): never {
  const { rawMessage, code, details } = ConnectError.from(error);
  throw Object.assign(new ConnectError(rawMessage, code), { details });
}
