// Mutation tests for the suite. Each fault is a small edit to the example backend's Go source that makes it break one
// rule, together with the case that must catch it. harness/ builds and runs the edited backends.
import { abandonmentFaults } from "./abandonment.ts";
import { blindEnding } from "./blind-ending.ts";
import { blindServing } from "./blind-serving.ts";
import { blindStarting } from "./blind-starting.ts";
import { blindStreams } from "./blind-streams.ts";
import { endingFaults } from "./by-clause/ending.ts";
import { limitFaults } from "./by-clause/limits.ts";
import { runningOnceFaults } from "./by-clause/running-once.ts";
import { startingFaults } from "./by-clause/starting.ts";
import { wireAndErrorFaults } from "./by-clause/wire-and-errors.ts";
import { deadlineFaults } from "./deadline.ts";
import type { Fault } from "./fault.ts";
import { graceFaults } from "./grace.ts";
import { inputFaults } from "./input.ts";
import { outputFaults } from "./output.ts";
import { overflowFaults } from "./overflow.ts";
import { ownerFaults } from "./owner.ts";
import { signalFaults } from "./signal.ts";
import { treeFaults } from "./tree.ts";
import { windowFaults } from "./window.ts";

/** Every list of faults, under the name of its file. */
export const faultLists: Record<string, Fault[]> = {
  tree: treeFaults,
  deadline: deadlineFaults,
  grace: graceFaults,
  signal: signalFaults,
  output: outputFaults,
  overflow: overflowFaults,
  window: windowFaults,
  input: inputFaults,
  owner: ownerFaults,
  abandonment: abandonmentFaults,
  "by-clause/wire-and-errors": wireAndErrorFaults,
  "by-clause/starting": startingFaults,
  "by-clause/running-once": runningOnceFaults,
  "by-clause/ending": endingFaults,
  "by-clause/limits": limitFaults,
  "blind-serving": blindServing,
  "blind-starting": blindStarting,
  "blind-ending": blindEnding,
  "blind-streams": blindStreams,
};

export const faults: Fault[] = Object.values(faultLists).flat();
