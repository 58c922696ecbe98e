// The client suite. It tests a client library through a driver: a small program that reads operations as JSON lines and
// performs them with that client (see docs/drivers.md). A real backend runs the commands, and a case can put a proxy or
// a relay in between to inject faults.
import { SetupError } from "../backend/adapter.ts";
import type { Report } from "../run/results.ts";
import { type RunOptions, runCases } from "../run/run.ts";
import { selectCases } from "../run/selection.ts";
import { withTimeout } from "../run/waiting.ts";
import { confirmCases } from "./cases/confirming.ts";
import { execCases } from "./cases/exec.ts";
import { faultCases } from "./cases/faults.ts";
import { fileCases } from "./cases/files.ts";
import { findAndEditCases } from "./cases/find-and-edit.ts";
import { frameCases } from "./cases/frames.ts";
import { keepInSyncCases } from "./cases/keep-in-sync.ts";
import { lossCases } from "./cases/losses.ts";
import { nameCases } from "./cases/names.ts";
import { newerBackendCases } from "./cases/newer-backend.ts";
import { portCases } from "./cases/ports.ts";
import { readyCases } from "./cases/ready.ts";
import { recordCases } from "./cases/records.ts";
import { reverseCases } from "./cases/reverse.ts";
import { sessionCases } from "./cases/sessions.ts";
import { snapshotCases } from "./cases/snapshots.ts";
import { startCases } from "./cases/starts.ts";
import { stopCases } from "./cases/stopping.ts";
import { streamCases } from "./cases/streams.ts";
import { syncCases } from "./cases/sync.ts";
import { syncRuleCases } from "./cases/sync-rules.ts";
import { untrustedSyncCases } from "./cases/sync-untrusted.ts";
import { terminalCases } from "./cases/terminals.ts";
import { watchCases } from "./cases/watch.ts";
import { type ClientCase, withDriver } from "./context.ts";
import { Driver } from "./driver.ts";
import { traceCases } from "./traces/index.ts";

/** These run on the wire that the client chooses: frames, if it and the backend have them. */
const onAnyWire: ClientCase[] = [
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
  ...findAndEditCases,
  ...syncCases,
  ...syncRuleCases,
  ...untrustedSyncCases,
  ...keepInSyncCases,
  ...portCases,
  ...readyCases,
  ...nameCases,
  ...sessionCases,
  ...watchCases,
  ...reverseCases,
  ...traceCases,
];

/** These cases depend on how the client carries calls, so they run a second time with the client held to HTTP/2. */
const ALSO_ON_HTTP2 = [
  "client/{faults,connect,errors,ports}",
  "client/exec/{large-input-and-output,many-at-once}",
  "client/spawn/{both-streams-in-bulk,duplex,backpressure}",
  "client/stop/{abort-stops-the-tree,close-only-disconnects}",
  "client/files/{tour,through-cuts}",
  "client/confirm/{not-an-answer-that-was-lost,again-after-a-cut}",
  "client/newer/error-code",
  "client/reverse/both-ways",
  "client/trace/{results/read-in-pages,output/cut-before-the-ending,input/end-resent,errors/retried}",
];

// The second runs need "wire.frames". On a backend without frames, the first run used HTTP/2 already.
const onHttp2 = selectCases(onAnyWire, { select: ALSO_ON_HTTP2 })
  .filter(({ http2 }) => !http2)
  .map(
    (subject): ClientCase => ({
      ...subject,
      name: subject.name.replace("client/", "client/http2/"),
      needs: [...(subject.needs ?? []), "wire.frames"],
      http2: true,
    }),
  );

export const clientCases: ClientCase[] = [...onAnyWire, ...frameCases, ...snapshotCases, ...onHttp2];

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
    await withTimeout("the driver's answer to connect", FIRST_ANSWER_MS, (signal) =>
      new Driver(command, signal).call("connect", { target: backend.target, token: backend.token }),
    );
    return `${command} on ${adapter.name}`;
  });
}
