import { SetupError } from "../backend/adapter.ts";
import type { Report } from "../run/results.ts";
import { type RunOptions, runCases } from "../run/run.ts";
import { briefly } from "../run/waiting.ts";
import { confirmCases } from "./cases/confirming.ts";
import { execCases } from "./cases/exec.ts";
import { faultCases } from "./cases/faults.ts";
import { fileCases } from "./cases/files.ts";
import { lossCases } from "./cases/losses.ts";
import { newerBackendCases } from "./cases/newer-backend.ts";
import { portCases } from "./cases/ports.ts";
import { recordCases } from "./cases/records.ts";
import { startCases } from "./cases/starts.ts";
import { stopCases } from "./cases/stopping.ts";
import { streamCases } from "./cases/streams.ts";
import { terminalCases } from "./cases/terminals.ts";
import { type ClientCase, withDriver } from "./context.ts";
import { Driver } from "./driver.ts";

export const clientCases: ClientCase[] = [
  ...execCases,
  ...startCases,
  ...streamCases,
  ...stopCases,
  ...terminalCases,
  ...recordCases,
  ...faultCases,
  ...confirmCases,
  ...lossCases,
  ...newerBackendCases,
  ...fileCases,
  ...portCases,
];

const FIRST_ANSWER_MS = 120_000;

/** Judges the client behind the driver that the shell line `command` starts. */
export function runClientCases(command: string, options: RunOptions): Promise<Report> {
  const { backend } = options;
  if (!("target" in backend)) return Promise.reject(new SetupError("a client needs a backend of the protocol"));
  const cases = clientCases.map((subject) => withDriver(subject, command));
  return runCases(cases, options, async (adapter) => {
    if (!adapter.offers.has("resume")) {
      throw new SetupError('a client needs a backend that declares "resume", since the runner must reach it too');
    }
    await briefly("the driver's answer to connect", FIRST_ANSWER_MS, (signal) =>
      new Driver(command, signal).call("connect", { target: backend.target, token: backend.token }),
    );
    return `${command} on ${adapter.name}`;
  });
}
