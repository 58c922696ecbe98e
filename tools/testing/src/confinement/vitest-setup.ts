// Vitest runs this before each test file, in the process that will run the file. It confines that process, and wraps
// both ways of sending a signal so that a test cannot signal a process that it did not start.
import { ChildProcess, execFileSync } from "node:child_process";
import { join } from "node:path";
import { checkSignalTarget } from "./signal.ts";

execFileSync(process.execPath, [join(import.meta.dirname, "confine.mjs")], { stdio: ["ignore", "ignore", "inherit"] });

const killByNumber = process.kill.bind(process);
process.kill = (pid, signal) => {
  // Signal 0 only asks whether a process exists. A negative number names a group by its leader.
  if (signal !== 0) checkSignalTarget(Math.abs(pid));
  return killByNumber(pid, signal);
};

const killChild = ChildProcess.prototype.kill;
ChildProcess.prototype.kill = function (signal) {
  // If a program could not be started and Node has not reported that yet, `kill` would use an uninitialised pid.
  return this.pid !== undefined && killChild.call(this, signal);
};
