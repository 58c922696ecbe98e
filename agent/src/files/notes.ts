// Some changes cannot be made in one step: they use a hidden name for a while, or copy into a file that is in use. Each
// has a note while it lasts. The next serving process finds that in the shared memory: see progress.ts. The copies here,
// in the state directory, are for the next agent, if the keeper is killed too.
import { lstatSync, mkdirSync, readdirSync, readFileSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { ByteString, Credentials } from "@guestwire/linux";
import { errnoOf, messageOf } from "../fault.ts";
import { log } from "../log.ts";
import type { StoredTime } from "./stored-time.ts";

/** Two paths of the greatest length, and a user with many groups, fit in this. */
const MAX_NOTE_BYTES = 1024 * 1024;

export interface Note {
  /** A file or tree of the agent's own making, which must not stay. */
  hidden: ByteString;
  /** The file that the hidden one is being copied into. */
  into?: { path: ByteString; identity: string; mode: number; modifiedAt?: StoredTime; sync?: boolean };
  credentials?: Credentials;
}

export class Notes {
  readonly #directory: string;

  constructor(stateDirectory: string) {
    this.#directory = join(stateDirectory, "file-changes");
  }

  /** A state directory that is full does not stop the change. */
  add(name: string, note: Note): void {
    logFailure(() => {
      mkdirSync(this.#directory, { recursive: true, mode: 0o700 });
      writeFileSync(join(this.#directory, name), JSON.stringify(note), { mode: 0o600 });
    });
  }

  /** The note's time tells the next agent when its copy stopped. */
  touch(name: string): void {
    logFailure(() => utimesSync(join(this.#directory, name), new Date(), new Date()));
  }

  remove(name: string): void {
    logFailure(() => rmSync(join(this.#directory, name), { force: true, recursive: true }));
  }

  /**
   * Hands over each note that an earlier agent left, with the time when its change was last known to be going on.
   * Those named in `except` are left alone.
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
