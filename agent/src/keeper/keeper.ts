// The serving process's interface to its parent, the keeper, whose C source is in agent/keeper. The keeper holds
// descriptors open (descriptors.ts), is the parent of every program (programs.ts), and replaces the serving process
// when it dies or hangs.
import { HeldDescriptors } from "./descriptors.ts";
import { EVENT, REQUEST, SOCKET_VARIABLE } from "./gen/protocol.ts";
import { Link } from "./link.ts";
import { Programs } from "./programs.ts";

/** How many heartbeats are sent within the time after which the keeper takes silence for a hang. */
const HEARTBEATS = 4;

let connected: Keeper | undefined;

/** The first call connects to the keeper. */
export function keeper(): Keeper {
  if (connected) return connected;
  const fd = process.env[SOCKET_VARIABLE];
  if (!fd) throw new Error("the agent has no keeper: start it as guestwire-agent");
  connected = new Keeper(new Link(Number(fd)));
  return connected;
}

export class Keeper {
  readonly pid: number;
  /** How many serving processes the keeper started before this one. */
  readonly restarts: number;
  readonly programs: Programs;
  readonly descriptors: HeldDescriptors;
  /** The keeper has been asked to shut the whole agent down. */
  stopping = false;
  onStop: () => void = () => {};
  /** Called when the keeper has received SIGUSR2. */
  onReload: () => void = () => {};
  #ready = false;
  #reloadAsked = false;

  constructor(private readonly link: Link) {
    this.programs = new Programs(link);
    this.descriptors = new HeldDescriptors(link);
    link.onEvent = (words, fds) => this.#onEvent(words, fds);
    // The reply begins with the version of the keeper's protocol. Only one version exists, so it is not checked.
    const [, pid = 0, restarts = 0, stopping, signalRequests = 0, lastSignalSent] = link.ask(REQUEST.hello);
    this.pid = pid;
    this.restarts = restarts;
    this.stopping ||= stopping === 1;
    this.programs.inheritSignals(signalRequests, lastSignalSent === 1);
  }

  /** Sets the function that is called if the keeper dies. It must end this process. */
  whenGone(handler: () => void): void {
    this.link.onGone = handler;
  }

  /** From now on the keeper replaces this process when it ends, or when it has been silent for `hangMs`. */
  announceReady(hangMs: number): void {
    this.link.tell(REQUEST.ready, [hangMs]);
    setInterval(() => this.link.ask(REQUEST.sync, [0]), Math.ceil(hangMs / HEARTBEATS)).unref();
    this.#ready = true;
    this.#deliver();
  }

  /** Unlike `stopping`, this asks the keeper, and so knows of a signal that the keeper received a moment ago. */
  askIfStopping(): boolean {
    const [stopping] = this.link.ask(REQUEST.sync, [0]);
    this.stopping ||= stopping === 1;
    return this.stopping;
  }

  /** Tells the keeper that the shutdown has begun, so that the next serving process continues it if this one dies. */
  beginStop(): void {
    this.stopping = true;
    this.link.tell(REQUEST.beginStop);
  }

  /**
   * Tells the keeper that the shutdown is complete. The keeper then exits when this process does, with the same status.
   */
  announceStopped(): void {
    this.link.tell(REQUEST.stopped);
  }

  /** Sets the command of the next serving process only. The first argument is the program's path. */
  tryCommand(argv: readonly string[]): void {
    this.link.tellText(REQUEST.setCommand, 1, argv.map((arg) => `${arg}\0`).join(""));
  }

  /** Sends a line of systemd's notifications, if the agent was started with NOTIFY_SOCKET. */
  notifyInit(text: string): void {
    this.link.tellText(REQUEST.notifyInit, 0, text);
  }

  #onEvent(words: Float64Array, fds: number[]): void {
    switch (words[0]) {
      case EVENT.ended:
        this.programs.noteEnded(words);
        return;
      case EVENT.orphanEnded:
        this.programs.noteOrphanEnded();
        return;
      case EVENT.held:
        this.descriptors.noteHeld(words.subarray(1), fds);
        return;
      case EVENT.stop:
        this.stopping = true;
        break;
      case EVENT.reload:
        this.#reloadAsked = true;
        break;
    }
    if (this.#ready) process.nextTick(() => this.#deliver());
  }

  #deliver(): void {
    const reload = this.#reloadAsked;
    this.#reloadAsked = false;
    if (this.stopping) this.onStop();
    else if (reload) this.onReload();
  }
}
