// The agent as a process: its listeners, its signals and its end.
import { readFileSync } from "node:fs";
import type { Duplex } from "node:stream";
import { VERSION } from "@guestwire/protocol";
import { type Listener, type ListenOptions, listen, parseListenAddress } from "@guestwire/transport/listen";
import { readTokenFile } from "@guestwire/transport/settings-files";
import { type AgentOptions, createAgent } from "./agent.ts";
import { messageOf } from "./fault.ts";
import { log, setLogLevel } from "./log.ts";
import { Server } from "./rpc/server.ts";
import { resolveLimits } from "./settings/limits.ts";
import type { Invocation } from "./settings/read.ts";
import { notifyReady } from "./system/guest.ts";
import { isSendableToken, TOKEN_RULE } from "./system/token.ts";

const HOST_CID = 2;

/** Throws if the settings contradict each other. */
export function agentOptions({ settings, token: tokenVariable }: Invocation): AgentOptions {
  const addresses = (settings.listen?.length ? settings.listen : ["vsock:"]).map(parseListenAddress);
  const has = (wanted: string): boolean => addresses.some(({ kind }) => kind === wanted);
  const token = settings.tokenFile ? readTokenFile(settings.tokenFile) : tokenVariable;
  if (token !== undefined && !isSendableToken(token)) throw new Error(`the token ${TOKEN_RULE}`);
  if (has("tcp") && token === undefined)
    throw new Error("a tcp: listener needs a token, also on loopback: give --token-file or GUESTWIRE_AGENT_TOKEN");
  if (has("stdio") && addresses.length > 1)
    throw new Error("stdio: cannot be combined with another listener: that agent is private");
  if (!settings.tlsCert !== !settings.tlsKey) throw new Error("--tls-cert and --tls-key go together");
  if (settings.tlsCert && !has("tcp")) throw new Error("--tls-cert is only for a tcp: listener");
  return { settings, addresses, token };
}

export async function serve(options: AgentOptions): Promise<void> {
  const { settings, addresses } = options;
  setLogLevel(settings.logLevel ?? (addresses[0]?.kind === "stdio" ? "warn" : "info"));

  // Listening comes first: a second agent must fail on the address before it clears up after the first.
  const early: Duplex[] = [];
  const { maxConnections } = resolveLimits(settings);
  let accept = (connection: Duplex): void => {
    if (early.length < maxConnections) early.push(connection.on("error", () => {}));
    else connection.destroy();
  };
  const listeners = await listenOnAll(options, maxConnections, (connection) => accept(connection));
  const agent = await createAgent(options).catch((error) => {
    for (const listener of listeners) listener.close();
    throw error;
  });

  let ending = false;
  const end = async (reason: string, code: number): Promise<void> => {
    if (ending) return;
    ending = true;
    log("info", "stopping", { reason });
    try {
      await agent.stop();
      for (const listener of listeners) listener.close();
      await server.close();
    } finally {
      process.exit(code);
    }
  };
  const server = new Server(agent, () => agent.private && end("end of input", 0));
  for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"]) process.on(signal, () => end(signal, 0));
  // Left alone, this one opens Node's debugger on a port that any guest process can reach.
  process.on("SIGUSR1", () => {});
  process.on("uncaughtException", (error) => {
    log("error", "crashed", { error: error.stack });
    if (ending) process.exit(1);
    void end("crash", 1);
  });

  accept = (connection) => server.accept(connection);
  for (const connection of early.splice(0)) accept(connection);
  log("info", "ready", {
    addresses: listeners.map(({ address }) => address),
    version: VERSION,
    instanceId: agent.engine.instanceId,
    treeTracking: agent.engine.options.tracker.kind,
  });
  notifyReady();
}

async function listenOnAll(
  { settings, addresses }: AgentOptions,
  maxConnections: number,
  accept: ListenOptions["accept"],
): Promise<Listener[]> {
  const { allowCid = [HOST_CID], tlsCert, tlsKey } = settings;
  const refused = new Set<number>();
  const listenOptions: ListenOptions = {
    accept,
    maxConnections,
    allowCid: (cid) => {
      if (allowCid.includes(cid)) return true;
      // Once for each, so that a guest process cannot flood the log.
      if (!refused.has(cid)) log("warn", "vsock-peer-refused", { cid });
      refused.add(cid);
      return false;
    },
    onError: (error) => log("warn", "accept-failed", { error: error.message }),
    tls: tlsCert && tlsKey ? { cert: readFileSync(tlsCert), key: readFileSync(tlsKey) } : undefined,
  };
  const listeners: Listener[] = [];
  try {
    for (const address of addresses) listeners.push(await listen(address, listenOptions));
    return listeners;
  } catch (error) {
    for (const listener of listeners) listener.close();
    const hint = addresses[listeners.length]?.kind === "vsock" ? "; run with --check to see what this guest lacks" : "";
    throw new Error(`cannot listen: ${messageOf(error)}${hint}`);
  }
}
