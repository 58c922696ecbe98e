import { type Descriptor, type SpawnOptions, spawn } from "@guestwire/linux";
import { Fault, messageOf } from "../../fault.ts";
import { log } from "../../log.ts";
import type { Tree, TreeTracker } from "../tree/tree.ts";
import { attempt, explainFailure } from "./failure.ts";
import { type Plan, plan, type StartDefaults, type StartInputs } from "./plan.ts";
import { displayText, terminalOf } from "./request.ts";
import { removeScript, scriptContent, storeScript } from "./script.ts";
import { Stdio } from "./stdio.ts";
import { type Account, lookUpAccount } from "./users.ts";
import { provideWorkspace } from "./workspace.ts";

const ABORT_REPEAT_MS = 20;

export interface LaunchOptions extends StartInputs {
  wantsInput: boolean;
  tracker: TreeTracker;
  resetOomScore: boolean;
  onTreeEmpty: () => void;
}

/** It outlives the request, and so refers to no part of it. */
export interface Launched {
  command: string;
  pid: number;
  pidfd: Descriptor;
  stdio: Stdio;
  tree: Tree;
}

/**
 * Gets a program running, or leaves nothing behind. `done` is called once, and never before this
 * returns. The function returned gives up, after a while, on a start that is still under way. It
 * keeps the request in memory, so drop it once `done` has been called.
 */
export function launch(options: LaunchOptions, done: (outcome: Launched | Fault) => void): (afterMs: number) => void {
  const { request, defaults, scriptPath } = options;
  const stdio = new Stdio();
  let tree: Tree | undefined;
  /** Interrupts the step that is under way. */
  let interrupt = (): void => {};
  let aborting: NodeJS.Timeout | undefined;

  const fail = (error: unknown): void => {
    clearTimeout(aborting);
    stdio.close();
    tree?.leaderEnded();
    tree?.release?.();
    if (scriptPath) removeScript(scriptPath);
    done(error instanceof Fault ? error : new Fault("INTERNAL", `cannot start the program: ${messageOf(error)}`));
  };

  /** Calls `next` with the user's account, or at once with none if the user is the agent's own. */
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
    interrupt = spawn(spawnOptions, (outcome) => {
      if (outcome.kind === "started") {
        clearTimeout(aborting);
        stdio.closeChildEnds();
        inTree.started(outcome.pid);
        done({ command: displayText(planned.command), pid: outcome.pid, pidfd: outcome.pidfd, stdio, tree: inTree });
      } else if (mayRetry && outcome.step === "cwd" && outcome.error.code === "ENOENT") {
        withAccount(defaults.user, (owner) => {
          if (restoreWorkspace(defaults, owner)) run(planned, spawnOptions, inTree, false);
          else fail(explainFailure(outcome, planned));
        });
      } else {
        fail(explainFailure(outcome, planned));
      }
    });
  };

  withAccount(request.user || defaults.user, (account) => {
    try {
      const planned = attempt("program", "prepare the start", () => plan(options, account));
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
      run(planned, spawnOptions, tree, request.cwd.length === 0);
    } catch (error) {
      process.nextTick(fail, error);
    }
  });

  const abort = (afterMs: number): void => {
    clearTimeout(aborting);
    if (afterMs === 0) interrupt();
    aborting = setTimeout(abort, afterMs || ABORT_REPEAT_MS, 0);
  };
  return abort;
}

/** A command may delete the workspace. That must not fail every later one. */
function restoreWorkspace({ workspace }: StartDefaults, owner: Account | undefined): boolean {
  try {
    if (provideWorkspace(workspace, owner)) log("warn", "workspace-recreated", { workspace });
    return true;
  } catch {
    return false;
  }
}
