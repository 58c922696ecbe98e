// Tries a bundle without disturbing the agent that is serving.

import { existsSync } from "node:fs";
import { join } from "node:path";
import { openPipe, reap, type SpawnOutcome, spawn, WOULD_BLOCK } from "@guestwire/linux";
import { keeperPath, LAUNCHER, MANIFEST } from "@guestwire/protocol/bundle";
import { INIT } from "@guestwire/protocol/init";
import { messageOf } from "../fault.ts";
import { readManifest } from "./bundle-folder.ts";

const RUN_LIMIT_MS = 30_000;
const MAX_OUTPUT_BYTES = 16_384;
const QUOTED_CHARACTERS = 600;

/**
 * Throws an error that says what is wrong with the bundle. It runs everything that the next boot will: the init, the
 * keeper, Node and the addon.
 */
export async function dryRun(folder: string): Promise<void> {
  if (!existsSync(join(folder, MANIFEST))) throw new Error(`it has no ${MANIFEST}`);
  const { arch } = readManifest(folder);
  if (arch !== process.arch) throw new Error(`it is for ${arch}, and the guest is ${process.arch}`);
  if (!existsSync(join(folder, keeperPath(arch))))
    throw new Error(`it has no ${keeperPath(arch)}, without which an agent cannot take over running commands`);
  await runInit(folder);
  await run(folder, LAUNCHER, ["--check", "--listen", "stdio:"], /^ok /m);
}

/** Throws unless the bundle's init can print its help. */
export function runInit(folder: string): Promise<void> {
  return run(folder, INIT, ["--help"], /guestwire-init/);
}

/**
 * Runs a program of the bundle, and checks its output as well as its exit code, because an empty file runs as a script
 * that succeeds.
 */
async function run(folder: string, program: string, args: string[], expected: RegExp): Promise<void> {
  const path = join(folder, program);
  const { read, write } = openPipe();
  // The dry run reads no config file. The files that it names may be gone, and a new serving process inherits their
  // content anyway.
  const env = ["GUESTWIRE_AGENT_CONFIG="];
  try {
    const outcome = await new Promise<SpawnOutcome>((resolve) =>
      spawn(
        { paths: [path], argv: [path, ...args], env, cwd: "/", stdio: [undefined, write, write], resetOomScore: true },
        resolve,
      ),
    );
    if (outcome.kind === "failed") throw new Error(`its ${program} cannot be run: ${messageOf(outcome.error)}`);
    let late = false;
    const timer = setTimeout(() => {
      late = true;
      process.kill(-outcome.pid, "SIGKILL");
    }, RUN_LIMIT_MS);
    const piece = Buffer.alloc(MAX_OUTPUT_BYTES);
    let output = "";
    const readPiece = (): boolean => {
      const length = read.read(piece, 0, piece.length);
      if (length === WOULD_BLOCK || length === 0) return false;
      output = (output + piece.toString("utf8", 0, length)).slice(-MAX_OUTPUT_BYTES);
      return true;
    };
    read.whenReadable(readPiece);
    await new Promise<void>((resolve) => outcome.pidfd.whenReadable(() => void resolve()));
    clearTimeout(timer);
    const status = reap(outcome.pidfd)?.status;
    outcome.pidfd.close();
    readPiece();
    if (late) throw new Error(`its ${program} ${args[0]} did not end within ${RUN_LIMIT_MS / 1000} s`);
    if (status?.kind === "exited" && status.code === 0) {
      if (expected.test(output)) return;
      throw new Error(`its ${program} ${args[0]} did not print what it should${quoteComplaint(output)}`);
    }
    const ending = status?.kind === "exited" ? `code ${status.code}` : `signal ${status?.signal}`;
    throw new Error(`its ${program} ${args[0]} ended with ${ending}${quoteComplaint(output)}`);
  } finally {
    read.close();
    write.close();
  }
}

/**
 * Picks the line that explains a failure. Node prints an error's name and message between a line of source and a stack
 * trace.
 */
function quoteComplaint(output: string): string {
  const complaint = /^(\w*Error\b|MISSING).*/m.exec(output)?.[0] ?? output.trim().replace(/\s+/g, " ");
  return complaint && ` (${complaint.slice(-QUOTED_CHARACTERS)})`;
}
