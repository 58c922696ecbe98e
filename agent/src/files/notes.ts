// Some changes cannot be made in one step: they use a hidden name for a while, or copy into a file that is in use. Each
// leaves a note in the state directory while it lasts, so that the next agent can finish it if this one is killed.
import { randomBytes } from "node:crypto";
import { lstatSync, mkdirSync, readdirSync, readFileSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { ByteString, Credentials } from "@guestwire/linux";
import { errnoOf, messageOf } from "../fault.ts";
import { log } from "../log.ts";

/** Two paths of the greatest length, and a user with many groups, fit in this. */
const MAX_NOTE_BYTES = 1024 * 1024;
const TOUCH_EVERY_MS = 1000;

export interface Note {
  /** A file or tree of the agent's own making, which must not stay. */
  hidden: ByteString;
  /** The file that the hidden one is being copied into. */
  into?: { path: ByteString; identity: string; mode: number };
  credentials?: Credentials;
}

export class Notes {
  readonly #directory: string;

  constructor(stateDirectory: string) {
    this.#directory = join(stateDirectory, "file-changes");
  }

  /** Returns the function that removes the note. A state directory that is full does not stop the change. */
  add(note: Note): () => void {
    const path = join(this.#directory, randomBytes(8).toString("hex"));
    logFailure(() => {
      mkdirSync(this.#directory, { recursive: true, mode: 0o700 });
      writeFileSync(path, JSON.stringify(note), { mode: 0o600 });
    });
    // The note's time tells the next agent when the copy stopped.
    const touch = (): void => logFailure(() => utimesSync(path, new Date(), new Date()));
    const touching = note.into && setInterval(touch, TOUCH_EVERY_MS).unref();
    return () => {
      clearInterval(touching);
      logFailure(() => rmSync(path, { force: true }));
    };
  }

  /** Hands over each note that an earlier agent left, with the time when its change was last known to be going on. */
  async takeEach(finish: (note: Note, lastActiveMs: number) => Promise<void>): Promise<void> {
    let names: string[] = [];
    logFailure(() => {
      names = readdirSync(this.#directory);
    });
    for (const name of names) {
      const path = join(this.#directory, name);
      try {
        const found = lstatSync(path);
        if (!found.isFile() || found.size > MAX_NOTE_BYTES) throw new Error("it is not a note");
        await finish(JSON.parse(readFileSync(path, "utf8")), found.mtimeMs);
      } catch (error) {
        log("warn", "file-change-not-finished", { note: path, error: messageOf(error) });
      }
      logFailure(() => rmSync(path, { force: true, recursive: true }));
    }
  }
}

function logFailure(work: () => void): void {
  try {
    work();
  } catch (error) {
    if (errnoOf(error) !== "ENOENT") log("warn", "file-change-not-noted", { error: messageOf(error) });
  }
}
