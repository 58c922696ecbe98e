// A note records the clean-up that a change needs if it is interrupted. Some changes cannot be made atomically: they
// use a hidden temporary name for a while, or copy into a file that is in use. Each such change has a note while it
// runs.
//
// The next serving process finds the notes in the shared memory (see progress.ts). This file keeps a second copy in the
// state directory, for the next agent to find if the keeper is killed too.
import { lstatSync, mkdirSync, readdirSync, readFileSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { ByteString, Credentials } from "@guestwire/linux";
import { errnoOf, messageOf } from "../fault.ts";
import { log } from "../log.ts";
import type { StoredTime } from "./stored-time.ts";

/** Enough for two paths of the maximum length and a user with many groups. */
const MAX_NOTE_BYTES = 1024 * 1024;

export interface Note {
  /** The path of a temporary file or tree that the agent created, and that must be removed. */
  hidden: ByteString;
  /** Set while the temporary file is being copied over an existing file, which this describes. */
  into?: { path: ByteString; identity: string; mode: number; modifiedAt?: StoredTime; sync?: boolean };
  credentials?: Credentials;
}

export class Notes {
  readonly #directory: string;

  constructor(stateDirectory: string) {
    this.#directory = join(stateDirectory, "file-changes");
  }

  /** Writes a note. A failure, such as a full state directory, is logged and does not stop the change. */
  add(name: string, note: Note): void {
    logFailure(() => {
      mkdirSync(this.#directory, { recursive: true, mode: 0o700 });
      writeFileSync(join(this.#directory, name), JSON.stringify(note), { mode: 0o600 });
    });
  }

  /** Updates the note's modification time, which tells the next agent when the copy was last running. */
  touch(name: string): void {
    logFailure(() => utimesSync(join(this.#directory, name), new Date(), new Date()));
  }

  remove(name: string): void {
    logFailure(() => rmSync(join(this.#directory, name), { force: true, recursive: true }));
  }

  /**
   * Calls `finish` with each note that an earlier agent left, and with the time when its change was last known to be
   * running, and then deletes the note. Notes named in `except` are skipped.
   */
  async takeEach(except: string[], finish: (note: Note, lastActiveMs: number) => Promise<void>): Promise<void> {
    let names: string[] = [];
    logFailure(() => {
      names = readdirSync(this.#directory).filter((name) => !except.includes(name));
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
      this.remove(name);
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
