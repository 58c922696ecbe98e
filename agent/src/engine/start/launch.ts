// Takes a start from its request to a running program. The steps are:
// 1. Look up the user, and choose the terminal's type. Either may be asynchronous.
// 2. Store the script, open the pipes or the terminal, and create the tree.
// 3. Call `onPrepared`, which saves the execution.
// 4. Spawn the program as a child of the keeper, on one of the addon's threads.
//
// The child's pid, and how far it got, are written into the execution's slot as it is spawned. So if the serving
// process dies during a launch, the next one can tell whether the program ran.
import { type SiblingOutcome, type SpawnOptions, SpawnProgress, spawnSibling } from "@guestwire/linux";
import { signalNumber } from "@guestwire/protocol";
import type { Defaults } from "../../defaults.ts";
import { Fault, messageOf } from "../../fault.ts";
import { keeper } from "../../keeper/keeper.ts";
import { log } from "../../log.ts";
import type { Slot } from "../../memory/slots.ts";
import { readStat } from "../../os/proc.ts";
import { type Account, lookUpAccount } from "../../users/look-up.ts";
import { ensureWorkspace } from "../../workspace.ts";
import { SLOT } from "../slot-layout.ts";
import type { Tree, TreeTracker } from "../tree/tree.ts";
import { attempt, explainFailure } from "./failure.ts";
import { chooseTerminalType, type Plan, plan, type StartInputs } from "./plan.ts";
import { displayText, terminalOf } from "./request.ts";
import { scriptContent, storeScript } from "./script.ts";
import { Stdio } from "./stdio.ts";

const ABORT_REPEAT_MS = 20;

export interface LaunchOptions extends StartInputs {
  slot: Slot;
  wantsInput: boolean;
  tracker: TreeTracker;
  resetOomScore: boolean;
  onTreeEmpty: () => void;
  /** Called just before the program is started. `command` is the program to run, with any default applied. */
  onPrepared: (command: string, tree: Tree) => void;
}

/**
 * The result of a launch. It is kept as long as the record, and so must not refer to any part of the request, which can
 * be large.
 */
export interface Launched {
  pid: number;
  stdio: Stdio;
  tree: Tree;
}

/** Aborts the launch, if it is still in progress after this long. */
export type AbortLaunch = (afterMs: number) => void;

/**
 * Gets a program running, or fails and leaves nothing behind. `done` is called once, and never synchronously. The
 * returned function keeps the request in memory, so drop it once `done` has been called.
 */
export function launch(options: LaunchOptions, done: (outcome: Launched | Fault) => void): AbortLaunch {
  const { request, defaults, scriptPath, slot } = options;
  const stdio = new Stdio(slot);
  const progress = spawnProgressOf(slot);
  let tree: Tree | undefined;
  /** Interrupts the step of the launch that is in progress. Each step assigns its own function. */
  let interrupt = (): void => {};
  const aborter = repeatedAbort(() => interrupt());

  const fail = (error: unknown): void => {
    aborter.stop();
    cleanUp(stdio, tree);
    done(error instanceof Fault ? error : new Fault("INTERNAL", `cannot start the program: ${messageOf(error)}`));
  };

  /** Calls `next` with the user's account. If no user is named, it calls `next` at once with no account. */
  const withAccount = (user: string, next: (account: Account | undefined) => void): void => {
    if (user === "") {
      next(undefined);
      return;
    }
    new Promise<Account>((resolve, reject) => {
      const message = "the start was stopped while its user was being looked up";
      interrupt = () => reject(new Fault("START_FAILED", message, { step: "user", errno: "ECANCELED" }));
      lookUpAccount(user).then(resolve, reject);
    }).then(next, fail);
  };

  const run = (planned: Plan, spawnOptions: SpawnOptions, inTree: Tree, mayRetry: boolean): void => {
    const onOutcome = (outcome: SiblingOutcome): void => {
      if (outcome.kind === "started") {
        aborter.stop();
        stdio.closeChildEnds();
        inTree.started(outcome.pid);
        done({ pid: outcome.pid, stdio, tree: inTree });
        return;
      }
      if (progress.pid !== 0) keeper().programs.ignore(progress.pid);
      if (mayRetry && outcome.step === "cwd" && outcome.error.code === "ENOENT") {
        withAccount(defaults.user, (owner) => {
          if (restoreWorkspace(defaults, owner)) run(planned, spawnOptions, inTree, false);
          else fail(explainFailure(outcome, planned));
        });
      } else {
        fail(explainFailure(outcome, planned));
      }
    };
    const dequeue = spawnSibling(spawnOptions, progress, (outcome) => {
      onOutcome(outcome);
      keeper().programs.endStart();
    });
    keeper().programs.beginStart();
    interrupt = () => {
      dequeue();
      killChild(progress);
    };
  };

  const prepare = (account: Account | undefined, terminalType?: string): void => {
    try {
      const planned = attempt("program", "prepare the start", () => plan(options, account, terminalType));
      const script = scriptContent(request);
      const { paths, argv, env, cwd, credentials, rlimits } = planned;
      if (script !== undefined && scriptPath)
        attempt(
          "program",
          "store the script",
          () => storeScript(scriptPath, planned.scriptPrefix, script, credentials),
          scriptPath,
        );
      stdio.open(request, options.wantsInput, credentials);
      tree = attempt("limits", "create the cgroup", () =>
        options.tracker.create(options.marker, request.limits, options.onTreeEmpty),
      );
      const spawnOptions: SpawnOptions = {
        paths,
        argv,
        env,
        cwd,
        stdio: stdio.child,
        terminal: terminalOf(request) !== undefined,
        credentials,
        rlimits: [...(tree.rlimits ?? []), ...rlimits],
        cgroup: tree.cgroup,
        resetOomScore: options.resetOomScore,
      };
      options.onPrepared(displayText(planned.command), tree);
      run(planned, spawnOptions, tree, request.cwd.length === 0);
    } catch (error) {
      process.nextTick(fail, error);
    }
  };

  withAccount(request.user || defaults.user, (account) => {
    const choosing = chooseTerminalType(options, account);
    if (choosing) choosing.then((type) => prepare(account, type), fail);
    else prepare(account);
  });

  return aborter.abort;
}

export function spawnProgressOf(slot: Slot): SpawnProgress {
  return new SpawnProgress(slot.words(SLOT.spawnProgress, SpawnProgress.WORDS));
}

/**
 * What became of a launch during which the previous serving process died. If its child exists, it proceeds by itself.
 */
export function launchOutcome(slot: Slot): "ran" | "never ran" | "under way" {
  const progress = spawnProgressOf(slot);
  const child = progress.pid === 0 || keeper().programs.endingOf(progress.pid) ? undefined : readStat(progress.pid);
  if (child?.onlyForked && !child.dead) return "under way";
  return progress.ranProgram ? "ran" : "never ran";
}

/** Follows a launch that the previous serving process began, and reports its result as `launch` does. */
export function resumeLaunch(
  slot: Slot,
  { stdio, tree }: Omit<Launched, "pid">,
  done: (outcome: Launched | Fault) => void,
): AbortLaunch {
  const progress = spawnProgressOf(slot);
  const aborter = repeatedAbort(() => killChild(progress));
  // Watching the child keeps its ending from being discarded, if it has exited already.
  if (progress.pid !== 0) keeper().programs.watch(progress.pid, 0, () => {});
  const poll = (): void => {
    const outcome = launchOutcome(slot);
    if (outcome === "under way") {
      setTimeout(poll, ABORT_REPEAT_MS);
      return;
    }
    aborter.stop();
    if (outcome === "ran") {
      done({ pid: progress.pid, stdio, tree });
      return;
    }
    if (progress.pid !== 0) keeper().programs.ignore(progress.pid);
    cleanUp(stdio, tree);
    const message = "the agent was restarted during this start, and the program did not run: start it under a new id";
    done(new Fault("START_FAILED", message, { step: "program", errno: "ECANCELED" }));
  };
  process.nextTick(poll);
  return aborter.abort;
}

/** An interruption can miss a step that has only just begun, so `abort` repeats it until `stop` is called. */
function repeatedAbort(interrupt: () => void): { abort: AbortLaunch; stop(): void } {
  let timer: NodeJS.Timeout | undefined;
  const abort: AbortLaunch = (afterMs) => {
    clearTimeout(timer);
    if (afterMs === 0) interrupt();
    timer = setTimeout(abort, afterMs || ABORT_REPEAT_MS, 0);
  };
  return { abort, stop: () => clearTimeout(timer) };
}

function killChild({ pid }: SpawnProgress): void {
  if (pid !== 0) keeper().programs.signal(pid, "process", signalNumber("SIGKILL"));
}

function cleanUp(stdio: Stdio, tree: Tree | undefined): void {
  stdio.close();
  tree?.leaderEnded(false);
  tree?.release?.();
}

/** Creates the workspace again. A command may have deleted it, and that must not make every later start fail. */
function restoreWorkspace({ workspace }: Defaults, owner: Account | undefined): boolean {
  try {
    if (ensureWorkspace(workspace, owner)) log("warn", "workspace-recreated", { workspace });
    return true;
  } catch {
    return false;
  }
}
