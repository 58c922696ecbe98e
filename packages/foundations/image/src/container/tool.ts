import { spawn } from "node:child_process";
import { once } from "node:events";
import type { Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import type { Command } from "../host-command.ts";

const KEPT_STDERR_CHARACTERS = 2000;

export interface ToolOptions {
  input: Iterable<Buffer> | AsyncIterable<Buffer>;
  /** Receives the program's stdout. By default that is discarded. */
  output?: Writable;
  env?: Record<string, string>;
  cwd?: string;
}

/** The program itself failed, as opposed to the code that produces its input or stores its output. */
export class ToolError extends Error {}

/** Streams bytes through a program of the host, and returns the end of its stderr. */
export async function runTool([program, ...args]: Command, { input, output, env, cwd }: ToolOptions): Promise<string> {
  const child = spawn(program, args, { cwd, env: { ...process.env, LC_ALL: "C", ...env } });
  let stderr = "";
  child.stderr.setEncoding("utf8").on("data", (text: string) => {
    stderr = (stderr + text).slice(-KEPT_STDERR_CHARACTERS);
  });
  let ownFailure: unknown;
  const giveUp = (error: unknown): void => {
    ownFailure ??= error;
    child.kill("SIGKILL");
  };
  async function* watchedInput(): AsyncGenerator<Buffer> {
    try {
      yield* input;
    } catch (error) {
      giveUp(error);
    }
  }
  const [[code, signal]] = await Promise.all([
    once(child, "close"),
    // EPIPE is ignored: if the program stops reading, its exit code says why.
    pipeline(watchedInput(), child.stdin).catch(() => {}),
    output ? pipeline(child.stdout, output).catch(giveUp) : child.stdout.resume(),
  ]);
  if (ownFailure) throw ownFailure;
  if (code !== 0) throw new ToolError(stderr.trim() || `${program} ended with ${signal ?? code}`);
  return stderr.trim();
}
