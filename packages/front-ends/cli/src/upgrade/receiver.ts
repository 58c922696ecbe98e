// The host's side of the conversation with the receiver, a program in the guest that installs a new bundle.
//
// The receiver is the installed agent's own launcher, run with a special flag as an ordinary execution. It prints one
// JSON line that describes the installed bundle, reads the new bundle from stdin, makes the agent switch to it, and
// prints a second JSON line with the outcome. @guestwire/protocol/bundle defines the messages.

import type { Child, FileOptions, VM } from "@guestwire/client";
import {
  homeOf,
  type Installed,
  LAUNCHER,
  MAX_LINE_BYTES,
  type Outcome,
  RECEIVE_FLAG,
} from "@guestwire/protocol/bundle";

/** How long the receiver waits for a sender that has vanished. It exceeds the time that a hung new agent is given. */
const ABANDON_AFTER_MS = 120_000;
const QUOTED_CHARACTERS = 600;

/** A running receiver. */
export class Receiver {
  readonly #input: WritableStreamDefaultWriter<Uint8Array | string>;
  readonly #messages: AsyncIterator<object>;
  /** The last of the receiver's output that was not a protocol message. Errors quote it. */
  #otherOutput = "";

  private constructor(private readonly child: Child) {
    this.#input = child.stdin.getWriter();
    this.#messages = this.#read();
  }

  /**
   * Starts the receiver. If this agent cannot be upgraded while it runs, throws an error that says what to do instead.
   */
  static async start(vm: VM): Promise<Receiver> {
    await checkUpgradable(vm);
    // Run as the agent's own user, whatever the default user is. An agent that is not root cannot run as any other.
    const user = vm.info.capabilities.includes("user") ? "0:0" : undefined;
    const command = `${await findBundle(vm, { user })}/${LAUNCHER}`;
    const settings = { user, cwd: "/", mergeStderr: true, abandonAfterMs: ABANDON_AFTER_MS };
    return new Receiver(await vm.spawn({ command, args: [RECEIVE_FLAG], ...settings }));
  }

  /** Reads the first message: the bundle that the guest has, or the outcome if the upgrade has already failed. */
  async installed(): Promise<Installed | Outcome> {
    const { done, value } = await this.#messages.next();
    return done ? { switched: false, message: `${await this.#ending()}. Nothing was changed` } : (value as Installed);
  }

  /** Resolves with false if the receiver accepts no more input. `outcome` then gives the reason. */
  write(data: Uint8Array | string): Promise<boolean> {
    return this.#input.write(data).then(
      () => true,
      () => false,
    );
  }

  endInput(): Promise<void> {
    return this.#input.close().catch(() => {});
  }

  async stop(): Promise<void> {
    await this.child.kill("SIGTERM").catch(() => {});
  }

  async outcome(): Promise<Outcome> {
    let reason: string;
    try {
      const { done, value } = await this.#messages.next();
      if (!done) {
        await this.child.exit.catch(() => {});
        return value as Outcome;
      }
      reason = await this.#ending();
    } catch (error) {
      reason = (error as Error).message;
    }
    throw new Error(`it is not known whether the agent switched, since ${reason}. It is safe to run this again`);
  }

  async #ending(): Promise<string> {
    const exit = await this.child.exit;
    const how = exit.kind === "exited" ? `code ${exit.code}` : `signal ${exit.signalNumber}`;
    const said = this.#otherOutput.trim();
    return `the guest's guestwire-agent ${RECEIVE_FLAG} ended with ${how}${said && ` (${said})`}`;
  }

  async *#read(): AsyncGenerator<object> {
    const decoder = new TextDecoder();
    let unfinished = "";
    for await (const bytes of this.child.stdout) {
      const lines = (unfinished + decoder.decode(bytes, { stream: true })).split("\n");
      unfinished = lines.pop() as string;
      if (unfinished.length > MAX_LINE_BYTES) throw new Error("the guest's answer is too long");
      for (const line of lines) {
        if (/^\{"(manifest|switched)":/.test(line)) yield JSON.parse(line);
        else this.#otherOutput = `${this.#otherOutput} ${line}`.slice(-QUOTED_CHARACTERS);
      }
    }
  }
}

async function checkUpgradable(vm: VM): Promise<void> {
  const { name, capabilities } = vm.info;
  if (name !== "guestwire-agent") throw new Error(`the backend is ${name}, and only guestwire-agent takes a bundle`);
  const lacking = ["exec", "files"].find((needed) => !capabilities.includes(needed));
  if (lacking) {
    throw new Error(
      `the agent runs with --disable ${lacking}, so it takes no bundle from a caller: ` +
        "put the new one in place another way, and reload the service or send guestwire-keeper SIGUSR2",
    );
  }
  if (!capabilities.includes("resume")) {
    throw new Error(
      "this agent is private to one connection, and ends with it: replace its files, and the next one runs them",
    );
  }
  if (!(await vm.stats()).agent.pid) {
    throw new Error(
      "this agent has no keeper, so its commands would not outlive a switch: install the new bundle with " +
        "guestwire bundle --into, and restart the agent or the guest once. Later upgrades need no restart",
    );
  }
}

/**
 * Finds the installed bundle from the agent's command line. The agent reads the file itself, so /proc/self is the
 * agent.
 */
async function findBundle({ files }: VM, options: FileOptions): Promise<string> {
  const [program = ""] = Buffer.from(await files.read("/proc/self/cmdline", options))
    .toString()
    .split("\0");
  const folder = /^(\/.*)\/libexec\/guestwire-agent$/s.exec(program)?.[1];
  if (folder) return homeOf(folder);
  throw new Error(
    "this agent was installed from npm, and not as a bundle: run npm install guestwire@VERSION where it is installed, " +
      "and then kill its serving process, whose pid guestwire stats shows. The new one takes over the running commands",
  );
}
