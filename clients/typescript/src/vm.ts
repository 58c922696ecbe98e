import { SystemService } from "@guestwire/protocol";
import type { Files } from "./api/files.ts";
import type { Child, Terminal } from "./api/handles.ts";
import type {
  AttachOptions,
  CallOptions,
  ConnectOptions,
  DefaultsChange,
  ExecOptions,
  Program,
  RestoredOptions,
  ScriptOptions,
  ShellOptions,
  SpawnOptions,
  SpawnShellOptions,
  TerminalOptions,
} from "./api/options.ts";
import type {
  Forward,
  ForwardOptions,
  GuestPort,
  Reverse,
  ReverseOptions,
  Tunnel,
  WaitForPortOptions,
} from "./api/ports.ts";
import type { BackendInfo, Defaults, ExecResult } from "./api/records.ts";
import type { Session, SessionInfo, SessionOptions } from "./api/sessions.ts";
import type { GuestStats } from "./api/stats.ts";
import type { Executions, VM } from "./api/vm.ts";
import { checkedMethods } from "./arguments/checks.ts";
import { checkedFiles } from "./arguments/files.ts";
import { checkedExecutions, VM_METHODS } from "./arguments/vm.ts";
import { toStats } from "./convert/stats.ts";
import { defaultsRequest, timestamp, toDefaults } from "./convert/system.ts";
import { hasCode, invalid, VMError } from "./error.ts";
import { exec } from "./exec.ts";
import { createFiles } from "./files/files.ts";
import { type Host, NO_HOST } from "./host.ts";
import { liveExec } from "./live-exec.ts";
import { executionsByName } from "./names.ts";
import { dial, waitForPort } from "./ports/ports.ts";
import { Sessions } from "./sessions.ts";
import { Spawner } from "./spawn.ts";
import { Starts } from "./starts.ts";
import { within } from "./waiting.ts";
import { checkToken } from "./wire/calls.ts";
import { Channel } from "./wire/channel.ts";
import type { Link } from "./wire/link.ts";
import { renamingField } from "./wire/spelling.ts";

// With `onDispose`, the guest is about to be shut down anyway, so `dispose` waits only this long for it.
const STOP_BEFORE_SHUTDOWN_MS = 5000;
// How long `dispose` waits for each answer when it tells the agent which endings have arrived.
const LAST_CONFIRM_WAIT_MS = 5000;
const ENTROPY_BYTES = 32;
const blameShellLine = renamingField("args", "the shell line");

/** The part of `connect` that is the same on every platform. It closes the link if it fails. */
export async function openVM(target: string, link: Link, options: ConnectOptions, host = NO_HOST): Promise<VM> {
  try {
    const channel = new Channel(target, link, options);
    await channel.open(options);
    const guest = new Guest(channel, host, options.onDispose);
    return Object.assign(guest, checkedMethods<VM>(guest, VM_METHODS));
  } catch (error) {
    await link.close();
    throw error;
  }
}

class Guest implements VM {
  readonly target: string;
  readonly executions: Executions;
  readonly files: Files;
  readonly #channel: Channel;
  readonly #host: Host;
  readonly #closing = new AbortController();
  readonly #starts: Starts;
  readonly #spawner: Spawner;
  readonly #sessions: Sessions;
  readonly #onDispose: ConnectOptions["onDispose"];
  #closed: Promise<void> | undefined;
  #disposed: Promise<void> | undefined;

  constructor(channel: Channel, host: Host, onDispose: ConnectOptions["onDispose"]) {
    this.target = channel.target;
    this.executions = checkedExecutions(executionsByName(channel));
    this.files = checkedFiles(createFiles(channel, host, this.#closing.signal));
    this.#channel = channel;
    this.#host = host;
    this.#starts = new Starts(channel);
    this.#spawner = new Spawner(channel, this.#starts);
    this.#sessions = new Sessions(channel, this);
    this.#onDispose = onDispose;
  }

  get info(): BackendInfo {
    return this.#channel.info;
  }

  refreshInfo({ signal }: CallOptions = {}): Promise<BackendInfo> {
    return this.#channel.refreshInfo(signal);
  }

  exec(options: ExecOptions): Promise<ExecResult> {
    return this.#exec(options);
  }

  async execShell(command: string, options: ShellOptions = {}): Promise<ExecResult> {
    return this.#exec({ ...options, ...shellRunning(command, options) }).catch(blameShellLine);
  }

  execScript(
    script: string | Uint8Array,
    { shell = "/bin/sh", login, args, ...rest }: ScriptOptions = {},
  ): Promise<ExecResult> {
    const program = { script, scriptArgs: args, command: shell, args: login ? ["-l"] : [], shellText: login };
    return this.#exec({ ...rest, ...program }).catch(renamingField("scriptArgs", "args"));
  }

  spawn(options: SpawnOptions): Promise<Child> {
    return this.#spawner.spawn(options);
  }

  async spawnShell(command: string, options: SpawnShellOptions = {}): Promise<Child> {
    return this.#spawner.spawn({ ...options, ...shellRunning(command, options) }).catch(blameShellLine);
  }

  attach(id: string, options: AttachOptions = {}): Promise<Child> {
    return this.#spawner.attach(id, options);
  }

  terminal(options: TerminalOptions = {}): Promise<Terminal> {
    return this.#spawner.terminal(options);
  }

  session(options: SessionOptions = {}): Promise<Session> {
    return this.#sessions.open(options);
  }

  sessions(options: CallOptions = {}): Promise<SessionInfo[]> {
    return this.#sessions.list(options);
  }

  closeSession(name: string, options: CallOptions = {}): Promise<void> {
    return this.#sessions.close(name, options);
  }

  dial(port: GuestPort, options: CallOptions = {}): Promise<Tunnel> {
    return dial(this.#channel, port, options);
  }

  forward(port: GuestPort, options: ForwardOptions = {}): Promise<Forward> {
    return this.#host.forward(this.#channel, port, options, this.#closing.signal);
  }

  reverse(options: ReverseOptions): Promise<Reverse> {
    return this.#host.reverse(this.#channel, options, this.#closing.signal);
  }

  waitForPort(port: GuestPort, options: WaitForPortOptions = {}): Promise<void> {
    return waitForPort(this.#channel, port, options);
  }

  async stats({ signal }: CallOptions = {}): Promise<GuestStats> {
    return toStats(await this.#channel.call(SystemService.method.stats, {}, { signal }));
  }

  async restored({ clock, token, defaults, signal }: RestoredOptions = {}): Promise<BackendInfo> {
    checkToken(token);
    const channel = this.#channel;
    const request = {
      clock: clock && timestamp("clock", clock),
      token,
      entropy: crypto.getRandomValues(new Uint8Array(ENTROPY_BYTES)),
      defaults: defaults && defaultsRequest(defaults),
    };
    if (defaults) channel.need("defaults");
    channel.nextToken = token;
    try {
      await channel.call(SystemService.method.restored, request, { signal });
      channel.calls.token = token ?? channel.calls.token;
    } finally {
      channel.nextToken = undefined;
    }
    return channel.refreshInfo(signal);
  }

  async setDefaults(change: DefaultsChange, { signal }: CallOptions = {}): Promise<Defaults> {
    const channel = this.#channel;
    const response = await channel.call(SystemService.method.setDefaults, defaultsRequest(change), { signal });
    channel.info = { ...channel.info, defaults: toDefaults(response.defaults) };
    return channel.info.defaults;
  }

  async shutdown({ signal }: CallOptions = {}): Promise<void> {
    await this.#channel.call(SystemService.method.shutdown, {}, { signal });
  }

  close(): Promise<void> {
    const { inputs } = this.#spawner.registry;
    this.#closed ??= inputs.empty ? this.#disconnect() : inputs.deliver().finally(() => this.#disconnect());
    return this.#closed;
  }

  dispose(): Promise<void> {
    this.#disposed ??= this.#dispose();
    return this.#disposed;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.dispose();
  }

  #exec(options: ExecOptions): Promise<ExecResult> {
    if (options.onStdout || options.onStderr) return liveExec(this.#channel, this.#spawner, options);
    return exec(this.#channel, this.#starts, options);
  }

  #disconnect(): Promise<void> {
    const reason = new VMError("ABORTED", `the connection to ${this.target} was closed by this client`);
    for (const remote of this.#spawner.registry.streaming) remote.close(reason);
    this.#closing.abort(reason);
    return this.#channel.close(reason);
  }

  async #dispose(): Promise<void> {
    try {
      if (this.#closed) return;
      if (this.#onDispose) await within(STOP_BEFORE_SHUTDOWN_MS, this.#stopStarted(0)).catch(() => {});
      else await this.#stopStarted();
    } catch (error) {
      // A backend without `resume` stops executions when their connection is lost, so nothing is left to stop.
      if (!hasCode(error, "UNAVAILABLE") || this.#channel.has("resume")) throw error;
    } finally {
      // The guest is about to be shut down, so detached programs do not need the rest of their input.
      if (this.#onDispose) this.#spawner.registry.inputs.clear();
      await this.close().finally(this.#onDispose);
    }
  }

  async #stopStarted(reconnectMs?: number): Promise<void> {
    const refusal = new VMError("ABORTED", `${this.target} was disposed`, { started: "no" });
    await this.#spawner.stopAndFreeAll(refusal, reconnectMs);
    await this.#sessions.closeGenerated(reconnectMs);
    await this.#channel.confirmations.flush(LAST_CONFIRM_WAIT_MS);
  }
}

function shellRunning(line: string, { shell, login, session }: ShellOptions | SpawnShellOptions): Program {
  if (session !== undefined && (shell ?? login) !== undefined)
    throw invalid(shell === undefined ? "login" : "shell", "excludes session: give it when the session is opened");
  return { command: shell ?? "/bin/sh", args: [login === false ? "-c" : "-lc", line], shellText: true };
}
