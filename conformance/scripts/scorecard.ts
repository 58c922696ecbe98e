// Runs the suite against the agent, OpenSSH and qemu-guest-agent, and writes docs/scorecard.md.
import { writeFile } from "node:fs/promises";
import { startAgent } from "@guestwire/testing";
import { startOpenSsh, startQemuGuestAgent } from "@guestwire/testing/peers";
import { type BackendOptions, formatScorecard, formatSummary, type Report, runConformance } from "../src/index.ts";

const INTRODUCTION = `# Scorecard

The [conformance suite](conformance.md) run against guestwire's agent, OpenSSH and qemu-guest-agent, all on one Linux
machine and outside any guest. \`npm run scorecard\` writes this page.

| Tool | Reached by | Set-up |
| --- | --- | --- |
| guestwire | \`--target unix:… --exclusive\` | Its defaults. Cases on cgroups, the clock and tokens need more, and are unsupported here |
| OpenSSH | \`--via-shell 'ssh …'\` | Debian's packages, on loopback, over one shared connection, for a user whose shell is \`/bin/sh\` |
| qemu-guest-agent | \`--qga\` | Debian's package, on a Unix socket, with \`guest-exec\` and \`capture-output\` |

**Unsupported is not a fault.** It means that the case asks for something that the tool's interface, as the suite uses
it, cannot express. Most cases check guestwire's own protocol, so the totals are no ranking. The SSH protocol can do
more than the \`ssh\` command in a pipeline: terminals, environment variables and signals are not judged here.
A failure is a difference from [guestwire's specification](specification.md), which the other tools never promised to
follow.
`;

async function judge(tool: { stop(): Promise<void> }, backend: BackendOptions, name?: string): Promise<Report> {
  const report = await runConformance({ backend, exclusive: true }).finally(() => tool.stop());
  const subject = name ?? report.subject;
  console.error(`${subject}\n\n${formatSummary(report)}\n`);
  if (report.counts.broken > 0) throw new Error(`${subject} could not be judged in full, so the page is left as it is`);
  return { ...report, subject };
}

const agent = await startAgent();
const ours = await judge(agent, { target: agent.target });
const ssh = await startOpenSsh();
const openSsh = await judge(ssh, { viaShell: ssh.prefix }, ssh.name);
const qga = await startQemuGuestAgent();
const qemu = await judge(qga, { qga: qga.socketPath });
const page = new URL("../../docs/scorecard.md", import.meta.url);
await writeFile(page, `${INTRODUCTION}\n${formatScorecard([ours, openSsh, qemu])}`);
