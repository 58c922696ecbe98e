// The life of the serving process: it listens, builds the agent, handles signals, and shuts down.
import { readFileSync } from "node:fs";
import type { Duplex } from "node:stream";
import { VERSION } from "@guestwire/protocol";
import { type Listener, type ListenOptions, listen, parseListenAddress } from "@guestwire/transport/listen";
import { readTokenFile } from "@guestwire/transport/settings-files";
import { type AgentOptions, createAgent } from "./agent.ts";
import { leaveDaemonsRunning } from "./engine/leave-daemons.ts";
import { messageOf } from "./fault.ts";
import { KEY, MAX_LISTENERS } from "./keeper/descriptors.ts";
import { readOnce, sharedMemory, storeInKeeper } from "./keeper/inheritance.ts";
import { keeper } from "./keeper/keeper.ts";
import { log, setLogLevel } from "./log.ts";
import { Server } from "./rpc/server.ts";
import { warmUp } from "./rpc/warm-up.ts";
import { resolveLimits } from "./settings/limits.ts";
import type { Invocation, ReadOnce } from "./settings/read.ts";
import { isSendableToken, TOKEN_RULE } from "./system/token.ts";
import { serveUpgrades } from "./upgrade/switcher.ts";

const HOST_CID = 2;
const DEFAULT_HANG_MS = 20_000;

/** Throws if the settings contradict each other. */
export function agentOptions({ settings, token: tokenVariable }: Invocation, read: ReadOnce): AgentOptions {
  const addresses = (settings.listen?.length ? settings.listen : ["vsock:"]).map(parseListenAddress);
  const has = (wanted: string): boolean => addresses.some(({ kind }) => kind === wanted);
  const { tokenFile } = settings;
  const token = tokenFile ? read("token", () => readTokenFile(tokenFile)) : tokenVariable;
  if (token !== undefined && !isSendableToken(token)) throw new Error(`the token ${TOKEN_RULE}`);
  if (has("tcp") && token === undefined)
    throw new Error("a tcp: listener needs a token, also on loopback: give --token-file or GUESTWIRE_AGENT_TOKEN");
  if (has("stdio") && addresses.length > 1)
    throw new Error("stdio: cannot be combined with another listener: that agent is private");
  if (addresses.length > MAX_LISTENERS) throw new Error(`--listen may be given at most ${MAX_LISTENERS} times`);
  if (!settings.tlsCert !== !settings.tlsKey) throw new Error("--tls-cert and --tls-key go together");
  if (settings.tlsCert && !has("tcp")) throw new Error("--tls-cert is only for a tcp: listener");
  return { settings, addresses, token };
}

export async function serve(options: AgentOptions): Promise<void> {
  const { settings, addresses } = options;
  setLogLevel(settings.logLevel ?? (addresses[0]?.kind === "stdio" ? "warn" : "info"));

  // Listening comes first. A second agent on the same address must fail here, before it stops the first agent's
  // processes as leftovers. Connections wait in `early` until the agent is ready.
  const early: Duplex[] = [];
  const { maxConnections } = resolveLimits(settings);
  let accept = (connection: Duplex): void => {
    if (early.length < maxConnections) early.push(connection.on("error", () => {}));
    else connection.destroy();
  };
  const { inherited } = sharedMemory();
  // A private agent has only one connection, which died with the previous serving process. So all that is left to do is
  // to shut down.
  if (inherited && addresses[0]?.kind === "stdio") keeper().beginStop();
  const listeners = await listenOnAll(options, maxConnections, (connection) => accept(connection));
  const agent = await createAgent(options).catch((error) => {
    if (!inherited) for (const listener of listeners) listener.close();
    throw error;
  });
  keeper().descriptors.dropUnclaimed();
  storeInKeeper(listeners);

  let ending = false;
  const end = async (reason: string): Promise<void> => {
    if (ending) return;
    ending = true;
    keeper().beginStop();
    log("info", "stopping", { reason });
    await agent.stop();
    for (const [index, listener] of listeners.entries()) {
      listener.close();
      keeper().descriptors.drop(KEY.listener(index), "now");
    }
    keeper().announceStopped();
    await server.close();
    process.exit(0);
  };
  const server = new Server(agent, () => agent.private && end("end of input"));
  keeper().onStop = () => end("signal");
  keeper().whenGone(() => {
    log("error", "keeper-died");
    leaveDaemonsRunning(agent.engine);
    process.exit(1);
  });
  for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"] as const) {
    process.on(signal, () => {
      // If the keeper got the signal too, as it does from Ctrl-C, the agent shuts down. Otherwise this process dies of
      // the signal, and the keeper replaces it.
      if (keeper().askIfStopping()) return void end("signal");
      process.removeAllListeners(signal);
      process.kill(process.pid, signal);
    });
  }
  // Without a handler, SIGUSR1 opens Node's debugger on a port that any process in the guest can reach.
  process.on("SIGUSR1", () => {});
  process.on("uncaughtException", (error) => {
    log("error", "crashed", { error: error.stack });
    process.exit(1);
  });

  serveUpgrades(agent, settings.stateDir);
  // Warming up would only delay callers that are already waiting, as they are for a private agent and after a takeover.
  if (!agent.private && !inherited) warmUp(agent.engine);
  keeper().announceReady(settings.hangMs ?? DEFAULT_HANG_MS);
  accept = (connection) => server.accept(connection);
  for (const connection of early.splice(0)) accept(connection);
  log("info", "ready", {
    addresses: listeners.map(({ address }) => address),
    version: VERSION,
    instanceId: agent.engine.instanceId,
    treeTracking: agent.engine.treeTracking,
    pid: process.pid,
    restarts: keeper().restarts,
  });
  keeper().notifyInit("READY=1");
}

async function listenOnAll(
  { settings, addresses }: AgentOptions,
  maxConnections: number,
  accept: ListenOptions["accept"],
): Promise<Listener[]> {
  const { allowCid = [HOST_CID], tlsCert, tlsKey } = settings;
  const readPem = (path: string): Buffer =>
    Buffer.from(
      readOnce(`pem ${path}`, () => readFileSync(path, "latin1")),
      "latin1",
    );
  const refused = new Set<number>();
  const listenOptions: ListenOptions = {
    accept,
    maxConnections,
    allowCid: (cid) => {
      if (allowCid.includes(cid)) return true;
      // Each CID is logged only once, so that a process in the guest cannot flood the log.
      if (!refused.has(cid)) log("warn", "vsock-peer-refused", { cid });
      refused.add(cid);
      return false;
    },
    onError: (error) => log("warn", "accept-failed", { error: error.message }),
    tls: tlsCert && tlsKey ? { cert: readPem(tlsCert), key: readPem(tlsKey) } : undefined,
  };
  const listeners: Listener[] = [];
  try {
    for (const [index, address] of addresses.entries()) {
      if (address.kind === "stdio" && sharedMemory().inherited) break;
      listeners.push(await listen(address, listenOptions, keeper().descriptors.claim(KEY.listener(index))));
    }
    return listeners;
  } catch (error) {
    if (!sharedMemory().inherited) for (const listener of listeners) listener.close();
    const hint = addresses[listeners.length]?.kind === "vsock" ? "; run with --check to see what this guest lacks" : "";
    throw new Error(`cannot listen: ${messageOf(error)}${hint}`);
  }
}
