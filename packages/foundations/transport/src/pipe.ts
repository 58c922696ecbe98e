import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import type { Socket } from "node:net";
import { Duplex } from "node:stream";
import { builtFile } from "@guestwire/linux";
import { type Connection, DialError } from "./connection.ts";

const KEPT_STDERR_CHARS = 2048;
const EXPLANATION_WAIT_MS = 1000;
// Longer than an agent needs to stop its executions, which is their grace period plus the wait after SIGKILL.
const EXIT_WAIT_MS = 10_000;
const KILL_WAIT_MS = 2000;
const MAY_PROMPT = /(^|[\s/;&|(])(ssh|sudo|doas|su)\s/;

/** Runs a private agent on this machine, in a session of its own so that Ctrl-C is the caller's to handle. */
export function runLocalAgent(): Connection {
  if (process.platform !== "linux") {
    throw new DialError(`local: needs Linux, and this is ${process.platform}`, { permanent: true });
  }
  const args = [builtFile("guestwire-agent.cjs"), "--listen", "stdio:", "--workspace", process.cwd()];
  // The GUESTWIRE_AGENT_ variables are removed. They configure this machine's own agent, whose state directory, for
  // example, the private agent must not use.
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("GUESTWIRE_AGENT_")));
  return new ProgramConnection(spawn(process.execPath, args, { detached: true, env }), "the local agent", true);
}

/** Runs a shell command whose stdin and stdout lead to an agent. */
export function runCommand(command: string): Connection {
  if (process.platform === "win32") {
    return new ProgramConnection(spawn(command, { shell: true, windowsHide: true }), "the command", false);
  }
  // A password prompt needs the controlling terminal. A command that may prompt therefore stays in this session, and
  // ignores the terminal's Ctrl-C instead.
  const child = MAY_PROMPT.test(command)
    ? spawn("/bin/sh", ["-c", `trap '' INT QUIT; ${command}`])
    : spawn("/bin/sh", ["-c", command], { detached: true });
  return new ProgramConnection(child, "the command", false);
}

/**
 * A program's stdin and stdout as one stream. When the program ends, the stream fails with an error that quotes the end
 * of its stderr.
 */
class ProgramConnection extends Duplex implements Connection {
  readonly finished: Promise<void>;
  readonly #child: ChildProcessWithoutNullStreams;
  #stderr = "";

  constructor(child: ChildProcessWithoutNullStreams, name: string, failureIsPermanent: boolean) {
    super();
    this.#child = child;
    this.finished = new Promise((resolve) => child.on("exit", () => resolve()).on("error", () => resolve()));
    const fail = (what: string): void => {
      const permanent = failureIsPermanent || child.exitCode === 126 || child.exitCode === 127;
      const words = this.#stderr.trim();
      this.destroy(new DialError(`${name} ${what}${words && `: ${words}`}`, { permanent }));
    };
    const explain = (): void => {
      if (child.signalCode) fail(`was killed by ${child.signalCode}`);
      else fail(child.exitCode === null ? "closed its output" : `exited with code ${child.exitCode}`);
    };
    child.on("error", (error) => fail(`could not be run (${error.message})`)).on("close", explain);
    // EPIPE is ignored, because the exit status that follows explains more.
    child.stdin.on("error", () => {});
    child.stderr.setEncoding("utf8").on("data", (text: string) => {
      this.#stderr = (this.#stderr + text).slice(-KEPT_STDERR_CHARS);
    });
    child.stdout.on("data", (bytes: Buffer) => {
      if (!this.destroyed && !this.push(bytes)) child.stdout.pause();
    });
    // A child of the program may hold its stderr open, in which case "close" never comes. So the end of stdout starts a
    // timer.
    child.stdout.on("error", explain).on("end", () => setTimeout(explain, EXPLANATION_WAIT_MS).unref());
  }

  ref(): void {
    for (const handle of this.#handles()) handle.ref();
  }

  unref(): void {
    for (const handle of this.#handles()) handle.unref();
  }

  override _read(): void {
    this.#child.stdout.resume();
  }

  override _writev(chunks: { chunk: Buffer }[], done: () => void): void {
    const { stdin } = this.#child;
    stdin.cork();
    for (const [index, { chunk }] of chunks.entries()) {
      stdin.write(chunk, index === chunks.length - 1 ? () => done() : undefined);
    }
    stdin.uncork();
  }

  override _final(done: () => void): void {
    this.#child.stdin.end();
    done();
  }

  /**
   * Closing its input tells an agent to stop its executions and exit. Signals follow only if the program is still there
   * later.
   */
  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    const child = this.#child;
    child.stdin.destroy();
    child.stdout.resume();
    const timers = [
      setTimeout(() => this.#signal("SIGTERM"), EXIT_WAIT_MS).unref(),
      setTimeout(() => this.#signal("SIGKILL"), EXIT_WAIT_MS + KILL_WAIT_MS).unref(),
    ];
    void this.finished.then(() => {
      for (const timer of timers) clearTimeout(timer);
      child.stdout.destroy();
      child.stderr.destroy();
    });
    done(error);
  }

  #signal(signal: NodeJS.Signals): void {
    try {
      // The program has not been reaped yet, so a process group with its pid can only be its own.
      process.kill(-(this.#child.pid as number), signal);
    } catch {
      this.#child.kill(signal);
    }
  }

  #handles(): { ref(): unknown; unref(): unknown }[] {
    const { stdin, stdout, stderr } = this.#child;
    return [this.#child, ...([stdin, stdout, stderr] as Socket[]).filter((socket) => !socket.destroyed)];
  }
}
