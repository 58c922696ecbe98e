// The benchmark's command line: `npm run bench`. workload.ts defines the terms, workloads/ holds what is measured,
// measure.ts runs the rounds, and report/ formats the figures.
import { existsSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { contendersOf, measure } from "./measure.ts";
import { writePage } from "./report/page.ts";
import { describeMachine, type Report } from "./report/report.ts";
import { asText } from "./report/tables.ts";
import { Testbed } from "./testbed.ts";
import { AGENT_FILE, workloadsAgainst } from "./workloads/against.ts";
import { workloads } from "./workloads/index.ts";

const USAGE = `Usage: npm run bench -- [OPTION]... [NAME]...

Measures the workloads whose names begin with a NAME, or all of them.

  --vm           in a QEMU guest, as far as they can run there
  --quick        a fraction of the work, in three rounds
  --against DIR  adds the workloads against/..., which run this build's agent beside that of the dist folder DIR
  --json FILE    also writes every round's figure to FILE
  --write        rewrites the figures in docs/performance.md and README.md; needs a whole run

Workloads: ${workloads.map(({ name }) => name).join(", ")}`;

function refuse(problem: string): never {
  console.error(`${problem}\n\n${USAGE}`);
  process.exit(2);
}

function readArguments() {
  const flag = { type: "boolean", default: false } as const;
  const text = { type: "string" } as const;
  const options = { vm: flag, quick: flag, write: flag, help: flag, json: text, against: text } as const;
  try {
    return parseArgs({ options, allowPositionals: true });
  } catch (error) {
    return refuse((error as Error).message);
  }
}

const { values: flags, positionals: names } = readArguments();
if (flags.help) {
  console.log(USAGE);
  process.exit();
}
const place = flags.vm ? "guest" : "host";
// npm runs a script in the package's folder, and leaves the caller's in INIT_CWD.
const otherBuild = flags.against === undefined ? undefined : resolve(process.env.INIT_CWD ?? ".", flags.against);
if (otherBuild && !existsSync(join(otherBuild, AGENT_FILE))) refuse(`--against: ${otherBuild} has no ${AGENT_FILE}`);
if (otherBuild && flags.vm) refuse("--against runs only on the host: leave out --vm");
const possible = [...workloads, ...(otherBuild ? workloadsAgainst(otherBuild) : [])].filter(
  (workload) => contendersOf(workload, place).length > 0,
);
const unknown = names.find((name) => !possible.some((workload) => workload.name.startsWith(name)));
if (unknown !== undefined) refuse(`no workload that runs on the ${place} begins with ${JSON.stringify(unknown)}`);
if (flags.write && (flags.quick || names.length > 0)) refuse("--write takes neither --quick nor a NAME");
const chosen = possible.filter(({ name }) => names.length === 0 || names.some((start) => name.startsWith(start)));

// With this variable set, every Node parses all its root certificates at start-up, which would swamp the start-up
// figures.
delete process.env.NODE_EXTRA_CA_CERTS;

const testbed = new Testbed({ place, quick: flags.quick });
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => testbed.close().then(() => process.exit(1)));
const report: Report = { ...testbed.options, machine: describeMachine(), results: [] };
try {
  await testbed.open();
  for (const workload of chosen) {
    try {
      const result = await measure(workload, testbed);
      report.results.push(result);
      console.log(asText(result));
    } catch (error) {
      console.error(`${workload.name} failed:`, error);
      process.exitCode = 1;
    }
  }
} finally {
  await testbed.close();
}
if (flags.json) await writeFile(flags.json, `${JSON.stringify(report, null, 2)}\n`);
if (flags.write && !process.exitCode) await writePage(report);
