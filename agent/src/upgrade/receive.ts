// `guestwire-agent --receive-bundle`: the guest's side of `guestwire upgrade`, whose protocol is in
// @guestwire/protocol/bundle. It runs as an ordinary execution, so it survives the switch that it requests, and can
// report the outcome.

import { unlinkSync, writeFileSync } from "node:fs";
import { copyFile, link, open } from "node:fs/promises";
import { join, posix, resolve } from "node:path";
import { setTimeout } from "node:timers/promises";
import { builtFile } from "@guestwire/linux";
import {
  BUNDLE_FOLDERS,
  type BundleListing,
  filesToSend,
  type Installed,
  type ListedFile,
  MANIFEST,
  MAX_LINE_BYTES,
  type Outcome,
} from "@guestwire/protocol/bundle";
import { KEEPER_NAME } from "../keeper/become.ts";
import { readStat } from "../os/proc.ts";
import { bundleFiles, describeFile, prepareFile, readManifest } from "./bundle-folder.ts";
import { readOutcome, reasonOf } from "./outcome.ts";
import { WorkFolder } from "./work-folder.ts";

/** Long enough for other upgrades that are queued first, and for a new agent that hangs. */
const SWITCH_LIMIT_MS = 10 * 60_000;
const POLL_MS = 50;

export async function receiveBundle(): Promise<void> {
  const home = resolve(builtFile(".."));
  const work = WorkFolder.for(home, process.pid);
  let outcome: Outcome;
  try {
    outcome = await receiveAndSwitch(home, work);
  } catch (error) {
    outcome = { switched: false, message: `${reasonOf(error, home)}. Nothing was changed` };
  }
  await work.remove().catch(() => {});
  process.stdout.write(`${JSON.stringify(outcome)}\n`, () => process.exit(outcome.switched ? 0 : 1));
}

async function receiveAndSwitch(home: string, work: WorkFolder): Promise<Outcome> {
  const stopping = new AbortController();
  for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"]) {
    process.on(signal, () => {
      stopping.abort(new Error(`the upgrade was stopped by ${signal}`));
      process.stdin.on("error", () => {}).destroy(stopping.signal.reason);
    });
  }
  const keeperPid = findKeeper();
  await work.create();
  const hashes = new Map<string, string>();
  const installed: Installed = { manifest: readManifest(home), files: {} };
  for (const path of bundleFiles(home)) installed.files[path] = await describeFile(join(home, path), hashes);
  process.stdout.write(`${JSON.stringify(installed)}\n`);

  const input = new Input(process.stdin);
  const wanted: BundleListing = JSON.parse(await input.line());
  const sent = filesToSend(wanted, installed.files);
  for (const [path, file] of Object.entries(wanted)) {
    checkPath(path);
    const copy = await prepareFile(work.bundle, path);
    await (sent.includes(path) ? receiveFile(input, copy, file) : reuseFile(home, path, copy));
    if ((await describeFile(copy, hashes)).sha256 !== file.sha256)
      throw new Error(`${path} does not have the hash that it should, so it changed meanwhile: try again`);
  }
  stopping.signal.throwIfAborted();
  return askForSwitch(work, keeperPid, stopping.signal);
}

/** Finds the keeper's pid. An execution's program is a session leader, and its parent is the keeper. */
function findKeeper(): number {
  const leader = readStat(readStat(process.pid)?.session ?? 0);
  const keeper = leader && readStat(leader.parent);
  // The kernel truncates a process's name to 15 characters.
  if (keeper?.name !== KEEPER_NAME.slice(0, 15))
    throw new Error("this is for guestwire upgrade to run, through an agent");
  return keeper.pid;
}

function checkPath(path: string): void {
  const inFolder = posix.normalize(path) === path && BUNDLE_FOLDERS.some((folder) => path.startsWith(`${folder}/`));
  if (!inFolder && path !== MANIFEST) throw new Error(`${JSON.stringify(path)} is not the path of a file in a bundle`);
}

async function receiveFile(input: Input, path: string, { size, executable }: ListedFile): Promise<void> {
  const file = await open(path, "wx");
  try {
    await file.chmod(executable ? 0o755 : 0o644);
    for (let left = size; left > 0; ) {
      const bytes = await input.take(left);
      await file.appendFile(bytes);
      left -= bytes.length;
    }
  } finally {
    await file.close();
  }
}

function reuseFile(home: string, path: string, copy: string): Promise<void> {
  const source = join(home, path);
  // The manifest is copied and never linked, because its inode identifies the bundle (see `identityOf`).
  if (path === MANIFEST) return copyFile(source, copy);
  return link(source, copy).catch(() => copyFile(source, copy));
}

async function askForSwitch(work: WorkFolder, keeperPid: number, stopping: AbortSignal): Promise<Outcome> {
  const request = work.request(keeperPid);
  writeFileSync(request, "");
  process.kill(keeperPid, "SIGUSR2");
  for (const deadline = performance.now() + SWITCH_LIMIT_MS; ; await setTimeout(POLL_MS)) {
    const outcome = readOutcome(work.outcome);
    if (outcome) return outcome;
    const late = performance.now() > deadline;
    // If the request cannot be withdrawn, the agent has taken it and the switch will go on. Its outcome is then awaited
    // even after a signal.
    if ((late || stopping.aborted) && withdraw(request))
      throw stopping.reason ?? new Error(`the agent did not begin the switch within ${SWITCH_LIMIT_MS / 1000} s`);
    // Exit without cleaning up. The agent may still need the work folder, and removes it once this process is gone.
    if (late) process.exit(2);
  }
}

function withdraw(request: string): boolean {
  try {
    unlinkSync(request);
    return true;
  } catch {
    return false;
  }
}

/** Reads a stream by lines and by counts of bytes. */
class Input {
  readonly #pieces: AsyncIterator<Buffer>;
  #rest: Buffer = Buffer.alloc(0);

  constructor(stream: AsyncIterable<Buffer>) {
    this.#pieces = stream[Symbol.asyncIterator]();
  }

  async line(): Promise<string> {
    while (!this.#rest.includes("\n")) {
      if (this.#rest.length > MAX_LINE_BYTES) throw new Error("the bundle has too many files");
      this.#rest = Buffer.concat([this.#rest, await this.#next()]);
    }
    return (await this.take(this.#rest.indexOf("\n") + 1)).toString();
  }

  /** Returns between 1 and `most` bytes. */
  async take(most: number): Promise<Buffer> {
    if (this.#rest.length === 0) this.#rest = await this.#next();
    const bytes = this.#rest.subarray(0, most);
    this.#rest = this.#rest.subarray(bytes.length);
    return bytes;
  }

  async #next(): Promise<Buffer> {
    const { done, value } = await this.#pieces.next();
    if (done) throw new Error("the bundle did not arrive whole");
    return value;
  }
}
