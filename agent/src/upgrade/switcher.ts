// Switches the agent to another bundle while commands keep running, for `guestwire upgrade` and for an init's reload.
// "Home" is the folder where the bundle is installed, such as /opt/guestwire.
//
// 1. The switch starts with the running bundle at home, and the new one in a work folder. An upgrade arrives that way.
//    A reload finds the new bundle at home, so it first writes the running one to a work folder and exchanges the two.
// 2. The serving process gives the new bundle a dry run, asks the keeper to start that bundle once, and exits.
// 3. The new serving process takes over. After it has served for a moment, it exchanges its bundle with the one at
//    home.
//
// The keeper's regular command and the next boot both start the bundle at home. So a rollback needs no step of its own:
// whatever fails or is killed before the last exchange, the old bundle is still there.
import { existsSync, rmSync, unlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { setTimeout } from "node:timers/promises";
import { builtFile } from "@guestwire/linux";
import { homeOf, LAUNCHER, MANIFEST, type Outcome, RELOAD } from "@guestwire/protocol/bundle";
import type { Agent } from "../agent.ts";
import { messageOf } from "../fault.ts";
import { log } from "../log.ts";
import { exchangeBundles, identityOf, readManifest } from "./bundle-folder.ts";
import { dryRun, runInit } from "./dry-run.ts";
import { reasonOf, writeOutcome } from "./outcome.ts";
import { RunningBundle } from "./running-bundle.ts";
import { WorkFolder } from "./work-folder.ts";

/**
 * How long a new agent must serve before the old bundle is discarded. Callers have reconnected by then, and had a
 * chance to make it crash.
 */
const TRIAL_MS = 1000;
/** If a serving process dies during a dry run, the next one repeats it, up to this many dry runs in all. */
const MAX_DRY_RUNS = 5;
const PENDING_KEY = "upgrade";

/**
 * An upgrade that is in progress. It is kept in the shared memory, where agents of different releases read it, so
 * fields may only be added.
 */
interface Pending {
  workFolder: string;
  /** What `identityOf` returns for the new bundle. */
  identity: string | undefined;
  /** The file to which the outcome is written. */
  outcomeFile: string | undefined;
  isReload: boolean;
  /**
   * How many dry runs have been started. The field is removed once the keeper has been asked to start the new bundle.
   */
  dryRuns?: number;
  /** Why the new agent gave up, if it was able to record that. */
  failure?: string;
  /** Files of the old bundle that cannot be put back. */
  overwritten?: string[];
}

/**
 * Call this when the agent begins to serve. It concludes any switch that is in progress, and then handles requests for
 * further ones.
 */
export function serveUpgrades(agent: Agent, stateDir: string | undefined): void {
  const folder = resolve(builtFile(".."));
  try {
    if (agent.private) throw new Error("an agent on stdio: ends with its connection: start the new one for the next");
    if (!existsSync(join(folder, MANIFEST)))
      throw new Error("this agent is not in a bundle: update its package, and then end its serving process");
    const switcher = new Switcher(agent, folder, stateDir);
    agent.keeper.onReload = () => switcher.onSignal();
    switcher.start();
  } catch (error) {
    agent.keeper.onReload = () => log("error", "not-upgraded", { message: messageOf(error) });
  }
}

class Switcher {
  readonly #home: string;
  readonly #running: RunningBundle;
  #busy = false;
  #signalled = false;

  constructor(
    private readonly agent: Agent,
    /** The bundle folder from which this process was started. */
    private readonly folder: string,
    private readonly stateDir: string | undefined,
  ) {
    this.#home = homeOf(folder);
    this.#running = new RunningBundle(folder);
  }

  start(): void {
    void this.#work(this.#pending);
  }

  onSignal(): void {
    this.#signalled ||= !this.#pending;
    if (!this.#busy) void this.#work(undefined);
  }

  /**
   * Makes one switch at a time. A request is a file, so requests that arrive meanwhile wait, even for the next serving
   * process.
   */
  async #work(inherited: Pending | undefined): Promise<void> {
    this.#busy = true;
    try {
      if (inherited && !(await this.#conclude(inherited))) return this.agent.restartServingProcess();
      for (const work of WorkFolder.all(this.#home)) if (work.abandoned) await work.remove();
      for (let next = this.#takeRequest(); next; next = this.#takeRequest()) {
        if (await this.#begin(next)) return this.agent.restartServingProcess();
      }
    } catch (error) {
      log("error", "upgrade-failed", { error: messageOf(error) });
    }
    this.#busy = false;
  }

  get #pending(): Pending | undefined {
    return this.agent.engine.memory.settings.get<Pending>(PENDING_KEY);
  }

  #record(pending: Pending): Pending {
    this.agent.engine.memory.settings.set(PENDING_KEY, pending);
    return pending;
  }

  /**
   * Takes the next request, and records it as the pending switch. A signal without a request file is a reload whose
   * outcome nobody waits for.
   */
  #takeRequest(): Pending | undefined {
    const { keeper, engine } = this.agent;
    const signalled = this.#signalled;
    this.#signalled = false;
    for (const work of WorkFolder.all(this.#home)) {
      if (!existsSync(work.request(keeper.pid))) continue;
      const identity = identityOf(work.bundle);
      const pending = this.#record({ workFolder: work.path, identity, outcomeFile: work.outcome, isReload: false });
      try {
        unlinkSync(work.request(keeper.pid));
        return pending;
      } catch {
        // The process that sent the request has just withdrawn it.
        engine.memory.settings.delete(PENDING_KEY);
      }
    }
    const request = this.stateDir && join(this.stateDir, RELOAD.request);
    if (!signalled && !(request && existsSync(request))) return undefined;
    const pending = this.#record({
      workFolder: WorkFolder.for(this.#home, keeper.pid).path,
      identity: identityOf(this.#home),
      outcomeFile: this.stateDir && join(this.stateDir, RELOAD.outcome),
      isReload: true,
      overwritten: this.#running.overwritten,
    });
    if (request) rmSync(request, { force: true });
    return pending;
  }

  /**
   * Starts a switch. Returns true if this process should now exit so that the keeper tries the new bundle, and false if
   * the switch has failed.
   */
  async #begin(pending: Pending): Promise<boolean> {
    const work = new WorkFolder(this.#home, pending.workFolder);
    try {
      if (pending.isReload) {
        await work.create();
        await this.#running.writeTo(work.bundle);
        await exchangeBundles(work.bundle, this.#home);
      }
    } catch (error) {
      const state = "The agent runs on as it was, and the files are as you left them";
      await this.#finish(pending, { switched: false, message: `${reasonOf(error, this.#home)}. ${state}` });
      return false;
    }
    return this.#check(pending);
  }

  /**
   * Does the dry run, with the new bundle in its work folder and the running one at home. It returns what `#begin`
   * does.
   */
  async #check({ dryRuns = 0, ...pending }: Pending): Promise<boolean> {
    const work = new WorkFolder(this.#home, pending.workFolder);
    try {
      this.#record({ ...pending, dryRuns: dryRuns + 1 });
      await dryRun(work.bundle);
    } catch (error) {
      await this.#finish(pending, this.#wentBack(pending, `the new bundle failed its check: ${messageOf(error)}`));
      return false;
    }
    log("info", "trying-bundle", { ...readManifest(work.bundle) });
    this.agent.keeper.tryCommand([join(work.bundle, LAUNCHER), ...process.argv.slice(2)]);
    this.#record(pending);
    return true;
  }

  /**
   * Concludes the switch that an earlier process began. Returns false if this process must exit, so that another bundle
   * is started.
   */
  async #conclude(pending: Pending): Promise<boolean> {
    const work = new WorkFolder(this.#home, pending.workFolder);
    const isInPlace = (): boolean => pending.identity !== undefined && identityOf(this.#home) === pending.identity;
    if (this.folder === work.bundle) {
      try {
        await setTimeout(TRIAL_MS);
        // Check that the new agent can start a program. If it cannot, it could not receive a bundle that fixes it
        // either.
        await runInit(work.bundle);
        await exchangeBundles(work.bundle, this.#home);
      } catch (error) {
        if (!isInPlace()) {
          this.#record({ ...pending, failure: `the new agent could not take its place: ${messageOf(error)}` });
          return false;
        }
      }
    }
    const wasChecking = pending.dryRuns !== undefined && this.folder !== work.bundle;
    if (wasChecking && (pending.dryRuns as number) < MAX_DRY_RUNS) return !(await this.#check(pending));
    const failure = wasChecking
      ? "the running agent died again and again while it checked the new bundle: try again"
      : (pending.failure ?? "the new agent ended or hung as it came up, for a reason that is in its log");
    const switched = (): Outcome => ({ switched: true, message: `the agent now runs ${this.#describe()}` });
    await this.#finish(pending, isInPlace() ? switched() : this.#wentBack(pending, failure));
    return true;
  }

  #wentBack({ isReload, overwritten = [] }: Pending, reason: string): Outcome {
    const sentences = [reason, `The agent still runs ${this.#describe()}`];
    if (isReload) sentences.push("The new files were removed, and the old ones put back");
    if (overwritten.length > 0)
      sentences.push(`These were written in place and are lost, so install a whole bundle: ${overwritten.join(", ")}`);
    return { switched: false, message: sentences.join(". ") };
  }

  #describe(): string {
    const { version, node } = readManifest(this.#home);
    return `guestwire ${version} on Node ${node}, from ${this.#home}`;
  }

  async #finish(pending: Pending, outcome: Outcome): Promise<void> {
    const work = new WorkFolder(this.#home, pending.workFolder);
    log(outcome.switched ? "info" : "error", outcome.switched ? "upgraded" : "not-upgraded", { ...outcome });
    try {
      rmSync(work.request(this.agent.keeper.pid), { force: true });
      // The bundle is removed before the outcome is written, because that frees space on a full disk. For an upgrade,
      // the receiver removes the rest of the folder.
      await (pending.isReload || work.abandoned ? work.remove() : work.removeBundle());
    } catch (error) {
      log("warn", "work-folder-not-removed", { error: messageOf(error) });
    }
    try {
      if (pending.outcomeFile && (pending.isReload || existsSync(work.path)))
        writeOutcome(pending.outcomeFile, outcome);
    } finally {
      this.agent.engine.memory.settings.delete(PENDING_KEY);
    }
  }
}
