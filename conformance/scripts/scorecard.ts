// Runs the suite against the agent and the other tools, and writes docs/scorecard.md.
import { writeFile } from "node:fs/promises";
import { startAgent } from "@guestwire/testing";
import { formatScorecard, formatSummary, type Report, runConformance } from "../src/index.ts";
import { PEERS, type Peer } from "./peers.ts";

const INTRODUCTION = `# Scorecard

The [conformance suite](conformance.md) run against guestwire's agent, OpenSSH, qemu-guest-agent and Kubernetes'
sandboxd, all on one Linux machine and outside any guest. \`npm run scorecard\` writes this page.

| Tool | Reached by | Set-up |
| --- | --- | --- |
| guestwire | \`--target unix:… --exclusive\` | Its defaults. Cases on cgroups, the clock and tokens need more, and are unsupported here |
| OpenSSH | \`--via-shell 'ssh …'\` | Debian's packages, on loopback, over one shared connection, for a user whose shell is \`/bin/sh\` |
| qemu-guest-agent | \`--qga\` | Debian's package, on a Unix socket, with \`guest-exec\` and \`capture-output\` |
| sandboxd | \`--sandboxd … --patience 3\` | Built from its Go module, on loopback, with a token, and with \`--scratch\` in its root folder |

**Unsupported is not a fault.** It means that the case asks for something that the tool's interface, as the suite uses
it, cannot express. Most cases check guestwire's own protocol, so the totals are no ranking. The SSH protocol can do
more than the \`ssh\` command in a pipeline: terminals, environment variables and signals are not judged here. Nor is
sandboxd's file API. A failure is a difference from [guestwire's specification](specification.md), which the other tools
never promised to follow.
`;

async function judge({ name, start }: Omit<Peer, "differences">): Promise<Report> {
  const { subject, options, stop } = await start();
  const report = await runConformance({ ...options, exclusive: true }).finally(() => stop());
  console.error(`${name}\n\n${formatSummary(report)}\n`);
  if (report.counts.broken > 0) throw new Error(`${name} could not be judged in full, so the page is left as it is`);
  return { ...report, subject: subject ?? report.subject };
}

/** The page says why each case of another tool fails, so a failure that nobody has looked into must not get there. */
function causesOf({ name, differences }: Peer, { results }: Report): string[] {
  const failed = results.filter(({ verdict }) => verdict === "failed").map((result) => result.name);
  const unexplained = failed.filter((each) => !Object.values(differences).flat().includes(each));
  if (unexplained.length > 0)
    throw new Error(`scripts/peers.ts does not say why ${name} fails ${unexplained.join(", ")}`);
  return Object.entries(differences).flatMap(([cause, cases]) => {
    const seen = cases.filter((each) => failed.includes(each)).map((each) => `\`${each}\``);
    return seen.length > 0 ? [`| ${name} | ${cause} | ${seen.join(", ")} |`] : [];
  });
}

const reports: Report[] = [];
const causes = ["| Tool | Cause | Cases |", "| --- | --- | --- |"];
for (const peer of PEERS) {
  const report = await judge(peer);
  reports.push(report);
  causes.push(...causesOf(peer, report));
}
const ours = await judge({
  name: "guestwire",
  async start() {
    const agent = await startAgent();
    return { options: { backend: { target: agent.target } }, stop: () => agent.stop() };
  },
});
const page = [INTRODUCTION, formatScorecard([ours, ...reports]), "## Why they fail\n", `${causes.join("\n")}\n`];
await writeFile(new URL("../../docs/scorecard.md", import.meta.url), page.join("\n"));
