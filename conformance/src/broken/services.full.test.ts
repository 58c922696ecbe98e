import { startAgent } from "@guestwire/testing";
import { test } from "vitest";
import { runConformance } from "../index.ts";
import { fileFaults } from "./files.ts";
import { startFrameProxy } from "./frame-proxy.ts";
import { frameFaults } from "./framing.ts";
import { nameFaults } from "./names.ts";
import { startProxy } from "./proxy.ts";
import { readinessFaults } from "./readiness.ts";
import { resumingFaults } from "./resuming.ts";
import { screenFaults } from "./screens.ts";
import { sessionFaults } from "./sessions.ts";
import { settingFaults } from "./settings.ts";
import { tunnelFaults } from "./tunnels.ts";
import { watchFaults } from "./watching.ts";

const faults = [
  fileFaults,
  tunnelFaults,
  settingFaults,
  sessionFaults,
  nameFaults,
  readinessFaults,
  watchFaults,
  screenFaults,
  resumingFaults,
  frameFaults,
].flat();

async function judge(target, fault, { sound = false } = {}) {
  const proxy = await ("changes" in fault
    ? startFrameProxy(target, sound ? () => ({}) : fault.changes)
    : startProxy(target, sound ? {} : fault));
  try {
    const { results } = await runConformance({
      backend: { target: proxy.target },
      select: [fault.caughtBy],
      exclusive: true,
      slow: true,
      // Some faults show only as a wait that runs out, and a busy machine's measured patience would make that long.
      patience: sound ? undefined : 1,
    });
    return results[0];
  } finally {
    await proxy.close();
  }
}

// Each has an agent of its own, since some of these cases change the whole backend.
for (const fault of faults) {
  test.concurrent(`a backend that ${fault.name} fails ${fault.caughtBy}`, { timeout: 300_000 }, async ({
    expect,
    onTestFinished,
    skip,
  }) => {
    const agent = await startAgent();
    onTestFinished(() => agent.stop());
    const sound = await judge(agent.target, fault, { sound: true });
    // The cases about users need root, and some of those about tunnels need Perl.
    if (sound.verdict === "unsupported") skip(sound.reason);
    expect(sound, `with no fault: ${sound.reason}`).toMatchObject({ verdict: "passed" });
    const faulty = await judge(agent.target, fault);
    expect(faulty).toMatchObject({ verdict: "failed" });
  });
}
