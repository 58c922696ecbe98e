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
import { rethrowToCaller } from "../backend/errors.ts";
import { openChannel } from "../backend/transport.ts";
import { type Listener, listenFor } from "../relay/listen.ts";

/**
 * For the suite's own tests: a proxy that makes a complete backend look like a oneshot one, with only Info and Exec.
 */
export async function startOneshotProxy(upstream: string, token?: string): Promise<Listener> {
  const channel = openChannel(upstream, { protocol: "connect", encoding: "binary", http: "2" });
  const [system, process] = [
    createClient(SystemService, channel.transport),
    createClient(ProcessService, channel.transport),
  ];
  const { limits } = await system.info({}, { headers: token ? { authorization: `Bearer ${token}` } : {} });
  const handler = connectNodeAdapter({
    compressMinBytes: Number.MAX_SAFE_INTEGER,
    readMaxBytes: limits?.maxMessageBytes,
    routes(router) {
      router.rpc(SystemService.method.info, async (request, { requestHeader }) => {
        const info = await system.info(request, { headers: tokenIn(requestHeader) }).catch(rethrowToCaller);
        return { ...info, capabilities: ["oneshot"] };
      });
      router.rpc(ProcessService.method.exec, async (request, { signal, requestHeader }) => {
        const refusal = refusalOf(request);
        if (refusal) {
          // A wrong token must be reported before any other error, so let the real backend check the token first.
          await system.info({}, { headers: tokenIn(requestHeader) }).catch(rethrowToCaller);
          throw refusal;
        }
        return process
          .exec({ ...request, requiredCapabilities: [] }, { signal, headers: tokenIn(requestHeader) })
          .catch(rethrowToCaller);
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
  return { target: listener.target, close: () => channel.close().then(listener.close) };
}

/** The UNSUPPORTED error that rules 1.4 and 1.12 require if the request uses an undeclared capability. */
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
