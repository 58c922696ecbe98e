// A session is not a process. It is the sum of what its lines have changed in their shells: the directory, variables,
// functions and so on.
//
// Each line gets a new shell and a private file. The file holds code that restores the session's state, and the line
// itself. The shell appends a snapshot of its whole state to that file before the line, and another after it. When the
// shell has exited, and before any caller is told, the difference between the two is applied to the session. So the
// state never passes through the program's output, and a line that ends late does not undo what other lines have
// changed meanwhile.

import type { LimitValues } from "@guestwire/protocol";
import { monotonicMs } from "../../clock.ts";
import { Fault, invalid, limitFacts, messageOf, quote } from "../../fault.ts";
import type { Budget } from "../../memory/budget.ts";
import type { SharedMemory } from "../../memory/shared-memory.ts";
import type { ExecutionRecord } from "../record.ts";
import type { SessionLine, StartRequest } from "../start/request.ts";
import { shellQuote } from "../start/shell-text.ts";
import type { SessionCopies } from "./copies.ts";
import { lineCode, shellText, standInDirectory } from "./line-code.ts";
import { readChanges } from "./snapshots.ts";
import { asBytes, DIRECTORY, fromBytes, variableKey } from "./state.ts";
import type { StoredSession } from "./stored-session.ts";

const KEY_PREFIX = "session/";
/**
 * The file may hold this many times `max_session_bytes`. A shell writes up to three snapshots, and each also has what
 * its profile and environment set.
 */
const SNAPSHOTS_PER_STATE = 4;
/** The memory that one byte of a session costs, in the shared memory and in its file together. */
const COST_PER_BYTE = 3;

/** Saved with a line's execution, so that the line's changes can be found when its shell exits. */
export interface RunningLine {
  serial: string;
  path: string;
  /** The offset in the file at which the shell begins to append snapshots of its state. */
  offset: number;
}

export interface PreparedLine {
  /** The request that is started, which runs the session's shell. */
  request: StartRequest;
  /** The request that the record shows, which has the line itself. */
  shown: StartRequest;
  path: string;
  /** Undefined for a background line. */
  running: RunningLine | undefined;
}

export interface OpenSession extends StoredSession {
  usedAt: number;
}

export class Sessions {
  /**
   * The open sessions by name, oldest first. The rest of a session is read from the shared memory when it is needed.
   */
  readonly #open = new Map<string, { generatedName: boolean; usedAtMonotonic: number }>();

  constructor(
    private readonly limits: LimitValues,
    private readonly budget: Budget,
    private readonly memory: SharedMemory,
    private readonly copies: SessionCopies | undefined,
  ) {
    if (!memory.inherited) for (const each of copies?.load() ?? []) memory.values.set(KEY_PREFIX + each.name, each);
    const stored = memory.values.entries<StoredSession>(KEY_PREFIX).map(([, session]) => session);
    for (const session of stored.sort((one, other) => one.createdAt - other.createdAt)) this.#noteUse(session);
  }

  get names(): string[] {
    return [...this.#open.keys()];
  }

  get(name: string): OpenSession | undefined {
    const use = this.#open.get(name);
    if (!use) return undefined;
    return { ...(this.#stored(name) as StoredSession), usedAt: Date.now() - (monotonicMs() - use.usedAtMonotonic) };
  }

  /** No open session may have this name. */
  add(session: StoredSession): void {
    this.#makeRoom();
    this.budget.admit(COST_PER_BYTE * JSON.stringify(session).length, "another session");
    this.#save(session);
    this.#noteUse(session);
  }

  close(name: string): boolean {
    if (!this.#open.delete(name)) return false;
    this.copies?.remove(name);
    this.memory.values.delete(KEY_PREFIX + name);
    return true;
  }

  /** Turns a start in a session into a start of the session's shell. `path` names the line's private file. */
  prepare(asked: StartRequest, { name, line, background }: SessionLine, path: string): PreparedLine {
    const session = this.#stored(name);
    if (!session) {
      const message = `there is no session ${quote(name)}: it was never opened, was closed, or was lost in a restart`;
      throw new Fault("NOT_FOUND", message, { field: "session", started: "no" });
    }
    if (asked.user !== "" && asked.user !== session.user)
      throw invalid(
        "user",
        `is ${quote(asked.user)}, but the session ${quote(name)} is another user's: open a new one`,
      );
    this.#reportLoss(session, asked.id);
    this.#noteUse(session);

    const text = line ? asBytes(line) : [asked.command, ...asked.args].map(asBytes).map(shellQuote).join(" ");
    const state = { ...session.state };
    if (asked.cwd.length > 0) state[DIRECTORY] = asBytes(asked.cwd);
    for (const variable of Object.keys(asked.env)) delete state[variableKey(variable)];
    const sessionCode = fromBytes(lineCode(asBytes(path), state, text, !background));

    const flag = session.login ? "-lc" : "-c";
    const common = { ...asked, command: session.shell, user: session.user, env: { ...session.env, ...asked.env } };
    return {
      // The start's directory defaults to "/", and the shell changes to the session's directory by itself. That
      // directory may have been removed, which would make the start fail.
      request: {
        ...common,
        args: [flag, shellText(path)],
        shellText: true,
        sessionCode,
        cwd: asked.cwd.length > 0 ? asked.cwd : "/",
      },
      shown: { ...common, args: [flag, fromBytes(text)], cwd: fromBytes(state[DIRECTORY] ?? "") },
      path,
      running: background ? undefined : { serial: session.serial, path, offset: sessionCode.length },
    };
  }

  /**
   * Applies the changes of a line whose shell has exited. It never throws: a failure is stored, and reported by the
   * session's next start.
   */
  keepChanges({ serial, path, offset }: RunningLine, { id, session: name = "", exit }: ExecutionRecord): void {
    const session = this.#stored(name);
    if (session?.serial !== serial) return;
    this.#noteUse(session);
    const { maxSessionBytes } = this.limits;
    try {
      const file = { path, offset, uid: session.uid, maxBytes: SNAPSHOTS_PER_STATE * maxSessionBytes };
      const changes = readChanges(file, exit?.kind !== "exited");
      const directory = changes[DIRECTORY];
      if (!directory?.startsWith("/") || directory.startsWith(standInDirectory(asBytes(path))))
        delete changes[DIRECTORY];
      if (Object.keys(changes).length === 0) return;
      const state = { ...session.state, ...changes };
      const bytes = JSON.stringify(state).length;
      if (bytes > maxSessionBytes)
        throw new Error(`they make ${bytes} bytes, and max_session_bytes is ${maxSessionBytes}`);
      this.budget.admit(COST_PER_BYTE * JSON.stringify(changes).length, "them");
      this.#save({ ...session, state });
    } catch (error) {
      const message = `the session ${quote(name)} has not kept the changes of the execution ${id} (${messageOf(error)})`;
      this.#save({ ...session, loss: { message } });
    }
  }

  #reportLoss(session: StoredSession, id: string): void {
    const { loss } = session;
    if (!loss || (loss.toldId !== undefined && (id === "" || loss.toldId !== id))) return;
    this.#save({ ...session, loss: { ...loss, toldId: id } });
    const message = `${loss.message}. This line did not run; the next one finds the session as it was before`;
    throw new Fault("INVALID_STATE", message, { field: "session", started: "no" });
  }

  /**
   * At `max_sessions`, closes the longest idle session that has a generated name and has not been used for
   * `id_memory_ms`. If its caller was killed, nobody else knows the name to close it by.
   */
  #makeRoom(): void {
    const { maxSessions, idMemoryMs } = this.limits;
    if (this.#open.size < maxSessions) return;
    const idleSince = monotonicMs() - idMemoryMs;
    const [longestIdle] = [...this.#open]
      .filter(([, use]) => use.generatedName && use.usedAtMonotonic < idleSince)
      .sort(([, one], [, other]) => one.usedAtMonotonic - other.usedAtMonotonic);
    if (longestIdle && this.close(longestIdle[0])) return;
    const message = `${this.#open.size} sessions are open, and max_sessions is ${maxSessions}: close one`;
    throw new Fault("QUOTA_EXCEEDED", message, limitFacts("maxSessions", maxSessions));
  }

  #stored(name: string): StoredSession | undefined {
    return this.memory.values.get(KEY_PREFIX + name);
  }

  #save(session: StoredSession): void {
    this.copies?.save(session);
    this.memory.values.set(KEY_PREFIX + session.name, session);
  }

  #noteUse({ name, generatedName }: StoredSession): void {
    this.#open.set(name, { generatedName, usedAtMonotonic: monotonicMs() });
  }
}
