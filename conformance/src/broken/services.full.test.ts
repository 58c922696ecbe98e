import { startAgent } from "@guestwire/testing";
import { test } from "vitest";
import { runConformance } from "../index.ts";
import { fileFaults } from "./files.ts";
import { startProxy } from "./proxy.ts";
import { settingFaults } from "./settings.ts";
import { tunnelFaults } from "./tunnels.ts";

async function judge(target, tampering, name, patience?) {
  const proxy = await startProxy(target, tampering);
  try {
    const { results } = await runConformance({
      backend: { target: proxy.target },
      select: [name],
      exclusive: true,
      slow: true,
      patience,
    });
    return results[0];
  } finally {
    await proxy.close();
  }
}

// Each has an agent of its own, since some of these cases change the whole backend.
for (const fault of [...fileFaults, ...tunnelFaults, ...settingFaults]) {
  test.concurrent(`a backend that ${fault.name} fails ${fault.caughtBy}`, { timeout: 300_000 }, async ({
    expect,
    onTestFinished,
    skip,
  }) => {
    const agent = await startAgent();
    onTestFinished(() => agent.stop());
    const sound = await judge(agent.target, {}, fault.caughtBy);
    // The cases about users need root, and some of those about tunnels need Perl.
    if (sound.verdict === "unsupported") skip(sound.reason);
    expect(sound, `with no fault: ${sound.reason}`).toMatchObject({ verdict: "passed" });
    // Some faults show only as a wait that runs out, and a busy machine's measured patience would make that long.
    const faulty = await judge(agent.target, fault, fault.caughtBy, 1);
    expect(faulty).toMatchObject({ verdict: "failed" });
  });
}
