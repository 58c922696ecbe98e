import { type Descriptor, type SpawnOptions, spawn } from "@guestwire/linux";
import { Fault, messageOf } from "../../fault.ts";
import { log } from "../../log.ts";
import type { Tree, TreeTracker } from "../tree/tree.ts";
import { attempt, explainFailure } from "./failure.ts";
import { type Plan, plan, type StartDefaults } from "./plan.ts";
import { type StartRequest, terminalOf } from "./request.ts";
import { removeScript, storeScript } from "./script.ts";
import { Stdio } from "./stdio.ts";
import { createWorkspace } from "./workspace.ts";

const ABORT_REPEAT_MS = 20;

export interface LaunchOptions {
  request: StartRequest;
  defaults: StartDefaults;
  marker: string;
  /** Where to store the request's script, if it has one. */
  scriptPath: string | undefined;
  wantsInput: boolean;
  tracker: TreeTracker;
  resetOomScore: boolean;
  onTreeEmpty: () => void;
}

export interface Launched {
  command: Plan["command"];
  pid: number;
  pidfd: Descriptor;
  stdio: Stdio;
  tree: Tree;
}

/**
 * Gets a program running, or leaves nothing behind. `done` is called once, and never before this
 * returns. The function returned gives up, after a while, on a start that is still under way.
 */
export function launch(options: LaunchOptions, done: (outcome: Launched | Fault) => void): (afterMs: number) => void {
  const { request, scriptPath } = options;
  const stdio = new Stdio();
  let tree: Tree | undefined;
  let abortSpawn = (): void => {};
  let aborting: NodeJS.Timeout | undefined;

  const fail = (error: unknown): void => {
    clearTimeout(aborting);
    stdio.close();
    tree?.leaderEnded();
    tree?.release?.();
    if (scriptPath) removeScript(scriptPath);
    done(error instanceof Fault ? error : new Fault("INTERNAL", `cannot start the program: ${messageOf(error)}`));
  };

  const run = (planned: Plan, spawnOptions: SpawnOptions, inTree: Tree, mayRetry: boolean): void => {
    abortSpawn = spawn(spawnOptions, (outcome) => {
      if (outcome.kind === "started") {
        clearTimeout(aborting);
        stdio.closeChildEnds();
        inTree.started(outcome.pid);
        done({ command: planned.command, pid: outcome.pid, pidfd: outcome.pidfd, stdio, tree: inTree });
      } else if (
        mayRetry &&
        outcome.step === "cwd" &&
        outcome.error.code === "ENOENT" &&
        restoreWorkspace(options.defaults)
      ) {
        run(planned, spawnOptions, inTree, false);
      } else {
        fail(explainFailure(outcome, planned));
      }
    });
  };

  try {
    const planned = plan(request, options.defaults, options.marker);
    const { script } = request;
    const { credentials } = planned;
    if (script && scriptPath)
      attempt("program", "store the script", () => storeScript(scriptPath, script, credentials), scriptPath);
    stdio.open(request, options.wantsInput, credentials);
    tree = attempt("limits", "create the cgroup", () =>
      options.tracker.create(options.marker, request.limits, options.onTreeEmpty),
    );
    const spawnOptions: SpawnOptions = {
      paths: planned.paths,
      argv: [planned.argv0, ...request.args, ...(scriptPath ? [scriptPath, ...request.scriptArgs] : [])],
      env: planned.env,
      cwd: planned.cwd,
      stdio: stdio.child,
      terminal: terminalOf(request) !== undefined,
      credentials,
      rlimits: planned.rlimits,
      cgroup: tree.cgroup,
      resetOomScore: options.resetOomScore,
    };
    run(planned, spawnOptions, tree, request.cwd.length === 0);
  } catch (error) {
    process.nextTick(fail, error);
  }

  const abort = (afterMs: number): void => {
    clearTimeout(aborting);
    if (afterMs === 0) abortSpawn();
    aborting = setTimeout(abort, afterMs || ABORT_REPEAT_MS, 0);
  };
  return abort;
}

/** A command may delete the workspace. That must not fail every later one. */
function restoreWorkspace(defaults: StartDefaults): boolean {
  try {
    if (createWorkspace(defaults)) log("warn", "workspace-recreated", { workspace: defaults.workspace });
    return true;
  } catch {
    return false;
  }
}
