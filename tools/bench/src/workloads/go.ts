// The Go client against the TypeScript client and OpenSSH.
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { runOnHost } from "@guestwire/image";
import { provideGo } from "@guestwire/testing/peers";
import { roundsOf } from "../programs.ts";
import type { Testbed } from "../testbed.ts";
import type { Round, Workload } from "../workload.ts";
import { execArguments, streamArguments, streamInOpenSsh, streamInTypeScript } from "./other-clients.ts";
import { roundsOfTrue } from "./true.ts";

const PROJECT = fileURLToPath(new URL("../../../../clients/go", import.meta.url));

export const goWorkloads: Workload[] = [
  {
    name: "go/exec",
    title: "Run /bin/true from Go, p50",
    unit: "ms",
    contenders: {
      TypeScript: (testbed) => roundsOfTrue(testbed, testbed.vm),
      Go: async (testbed) => roundsOfGo(testbed, await execArguments(testbed)),
    },
    targets: [{ of: "Go", against: "TypeScript", atMost: 1.2 }],
  },
  {
    name: "go/stdout",
    title: "Stream stdout to Go",
    unit: "MiB/s",
    rounds: 3,
    contenders: {
      TypeScript: streamInTypeScript,
      OpenSSH: streamInOpenSsh,
      Go: async (testbed) => roundsOfGo(testbed, await streamArguments(testbed)),
    },
    targets: [
      { of: "Go", against: "OpenSSH", atLeast: 1 },
      { of: "Go", against: "TypeScript", atLeast: 0.9 },
    ],
  },
];

async function roundsOfGo(testbed: Testbed, workload: string[]): Promise<Round> {
  const program = join(testbed.hostDir, "go-bench");
  await runOnHost(["go", "build", "-o", program, "./internal/bench"], { cwd: PROJECT, env: await provideGo() });
  return roundsOf(testbed, [program, testbed.vm.target, ...workload]);
}
