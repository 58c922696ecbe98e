// Runs a build of the CLI against a backend. Both live in a new pid namespace, so a faulty backend can signal no other
// process, and whatever it leaves running ends with the trial.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { NEW_PID_NAMESPACE } from "@guestwire/testing/peers";
import type { Report } from "../../src/index.ts";

export interface Suite {
  /** The file guestwire.cjs of some build. */
  cli: string;
  /** More flags for `guestwire conformance`. */
  flags: string[];
}

export interface Trial {
  /** The cases that came to a verdict. */
  judged: string[];
  /** The case that ended the trial early, by failing or by being broken. */
  stoppedAt?: { name: string; failed: boolean };
}

/** Starts the backend, waits for its line "listening on …", and runs the CLI. The shell stays, as the namespace's init. */
const BACKEND_AND_CLI = `
  folder=$1 backend=$2; shift 2
  TMPDIR=$folder "$backend" -listen "$folder/socket" -token-file "$folder/token" 2>/dev/null | {
    read -r listening && "$@" --target "unix:$folder/socket" --token-file "$folder/token" --scratch "$folder/scratch"
    : >"$folder/done"
  } &
  until [ -e "$folder/done" ]; do sleep 1; done`;

/** A line of progress, such as "12/300  failed  exit/every-code  (40 ms)". */
const PROGRESS = /^\s*\d+\/\d+\s+(\S+)\s+(\S+)/;

/** Runs these cases, or all of them if none is named. */
export async function runToEnd(suite: Suite, binary: string, names: string[] = []): Promise<Report> {
  const lines: string[] = [];
  const report = await run(suite, binary, names, (line) => {
    lines.push(line);
    return "continue";
  });
  if (report === "") throw new Error(`the suite gave no report:\n${lines.join("\n")}`);
  return JSON.parse(report);
}

/**
 * Runs cases until one fails. It watches the progress lines instead of passing `--bail`, so that it can measure a build
 * without that flag.
 */
export async function runToFirstFailure(suite: Suite, binary: string, names: string[]): Promise<Trial> {
  const trial: Trial = { judged: [] };
  const otherLines: string[] = [];
  await run(suite, binary, names, (line) => {
    const [, verdict = "", name] = PROGRESS.exec(line) ?? [];
    if (name === undefined) {
      otherLines.push(line);
      return "continue";
    }
    trial.judged.push(name);
    if (!/^(failed|broken)$/i.test(verdict)) return "continue";
    trial.stoppedAt = { name, failed: /^failed$/i.test(verdict) };
    return "stop";
  });
  if (!trial.stoppedAt && trial.judged.length < names.length) {
    throw new Error(`the suite judged ${trial.judged.length} of ${names.length} cases:\n${otherLines.join("\n")}`);
  }
  return trial;
}

/** Gives the CLI's stdout, and shows `onProgress` each line of its stderr. */
async function run(
  { cli, flags }: Suite,
  binary: string,
  names: string[],
  onProgress: (line: string) => "continue" | "stop",
): Promise<string> {
  const folder = await mkdtemp(join(tmpdir(), "fault-trial-"));
  try {
    await Promise.all(["workspace", "scratch"].map((name) => mkdir(join(folder, name))));
    await writeFile(join(folder, "token"), "the-token-of-a-planted-fault", { mode: 0o600 });
    const command = [process.execPath, cli, "conformance", "--exclusive", "--json", ...flags, ...names];
    const child = spawn(
      "unshare",
      [...NEW_PID_NAMESPACE, "sh", "-c", BACKEND_AND_CLI, "sh", folder, binary, ...command],
      {
        cwd: join(folder, "workspace"),
        env: { ...process.env, NO_COLOR: "1" },
        stdio: ["ignore", "pipe", "pipe"],
      },
    );
    createInterface(child.stderr).on("line", (line) => {
      if (!child.killed && onProgress(line) === "stop") child.kill("SIGKILL");
    });
    const [report] = await Promise.all([text(child.stdout), once(child, "close")]);
    return report;
  } finally {
    await rm(folder, { recursive: true, force: true, maxRetries: 10 });
  }
}
