import { readFile, writeFile } from "node:fs/promises";
import {
  type BackendOptions,
  formatHtml,
  formatJunit,
  formatProgress,
  formatScorecard,
  formatStart,
  formatSummary,
  listCases,
  parseKnownFailures,
  type Report,
  runConformance,
  shellQuote,
  type Wire,
} from "@guestwire/conformance";
import { type Command, InvalidArgumentError, Option } from "commander";
import { escapeControlsInLines } from "../escape-controls.ts";
import { EXIT, note } from "../exit.ts";
import { addExamples } from "../help.ts";
import { addTargetOptions, type TargetOptions, targetOf, tokenOf } from "../target.ts";
import { parseCount, parseDecimal } from "../values.ts";

interface Options extends TargetOptions, Partial<Wire> {
  via?: string;
  viaShell?: string;
  qga?: string;
  sandboxd?: string;
  client?: string;
  list?: boolean;
  skip?: string[];
  knownFailures?: string;
  exclusive?: boolean;
  slow?: boolean;
  bail?: boolean;
  profile?: string;
  repeat?: number;
  trace?: boolean;
  jobs?: number;
  patience?: number;
  scratch?: string;
  json?: boolean;
  junit?: string;
  scorecard?: string;
  html?: string;
}

const TOOLS = ["via", "viaShell", "qga", "sandboxd"] as const;
const PROTOCOL_ONLY = ["client", "tokenFile", "protocol", "encoding", "http"] as const;
/**
 * The options that can affect a case's verdict. The report repeats them in the command line that reruns a failed case.
 */
const RERUN = ["target", ...TOOLS, ...PROTOCOL_ONLY, "exclusive", "slow", "repeat", "patience", "scratch"] as const;

export function define(command: Command): void {
  const tool = (flags: string, meaning: string): Option => {
    const option = new Option(flags, meaning);
    const own = option.attributeName();
    const allowed = own === "sandboxd" ? [own, "tokenFile"] : [own];
    return option.conflicts([...TOOLS, ...PROTOCOL_ONLY].filter((name) => !allowed.includes(name)));
  };
  addTargetOptions(command)
    .argument("[glob...]", "the cases to run, such as output or 'exit/*signal*' (default: all)")
    .addOption(tool("--via <prefix>", "judge a command prefix that takes a program and its arguments"))
    .addOption(tool("--via-shell <prefix>", "judge a command prefix that takes one shell string, as ssh does"))
    .addOption(tool("--qga <socket>", "judge the qemu-guest-agent behind this Unix socket"))
    .addOption(tool("--sandboxd <address>", "judge the Kubernetes sandboxd whose gRPC port is at this HOST:PORT"))
    .option("--client <command>", "judge a client, through the driver that this command starts")
    .addOption(new Option("--protocol <name>", "default: connect").choices(["connect", "grpc", "grpc-web", "frames"]))
    .addOption(new Option("--encoding <name>", "default: binary").choices(["binary", "json"]))
    .addOption(new Option("--http <version>", "default: 2, or 1.1 for a URL with no other").choices(["2", "1.1"]))
    .option(
      "--profile <name>",
      "fail unless the backend reaches exec, core, resumable or full, or a version such as core/1",
    )
    .option("--list", "print the cases and their rules, and run nothing")
    .option("--skip <glob>", "leave these cases out (repeatable)", (glob, all: string[] = []) => [...all, glob])
    .option("--known-failures <file>", "globs of the cases that must fail, one a line")
    .option("--exclusive", "also run the cases that fill or change what the whole backend shares")
    .option("--slow", "also run the cases that last minutes")
    .option("--bail", "stop at the first failure")
    .option("--repeat <count>", "run each case this many times, to find an occasional fault", positive(parseCount))
    .option("--trace", "print every call and message of each case")
    .option("--jobs <count>", "cases at a time (default: 6, or fewer for a small backend)", positive(parseCount))
    .option("--patience <factor>", "multiply every wait by this (default: measured)", positive(parseDecimal))
    .option("--scratch <folder>", "where in the guest the cases work (default: /tmp)", absolute)
    .option("--json", "print the report as JSON, and the progress on stderr")
    .option("--junit <file>", "write the report as JUnit XML")
    .option("--scorecard <file>", "write the report as Markdown")
    .option("--html <file>", "write the report as one web page, fit to publish")
    .action((globs: string[], options: Options) => {
      const toolGiven = TOOLS.some((name) => options[name] !== undefined);
      if (toolGiven && command.getOptionValueSource("target") === "cli") {
        throw new Error("give only one of --target, --via, --via-shell, --qga and --sandboxd");
      }
      return options.list ? list(globs, options) : run(globs, toolGiven ? { ...options, target: undefined } : options);
    });
  addExamples(command, [
    ["guestwire conformance --target hvsock:/run/vm1/v.sock", "judge any backend of the protocol"],
    ["guestwire conformance --target unix:/tmp/a.sock --profile core --html report.html", "check a profile"],
    ["guestwire conformance --via 'docker exec -i box' output exit", "judge a command prefix in two areas"],
    ["guestwire conformance --via-shell 'ssh vm1' --junit report.xml", "judge ssh, for a CI system"],
    ["guestwire conformance --qga /run/qga.sock", "judge qemu-guest-agent"],
    ["guestwire conformance --target unix:/tmp/a.sock --client ./driver", "judge a client"],
  ]);
}

function list(select: string[], { client, skip, json }: Options): void {
  const cases = listCases({ client, select, skip });
  if (json) {
    print(process.stdout, JSON.stringify(cases, null, 2));
    return;
  }
  const width = Math.max(0, ...cases.map(({ name }) => name.length));
  for (const { name, rules, needs, exclusive, slow } of cases) {
    const wants = [...needs, ...(exclusive ? ["--exclusive"] : []), ...(slow ? ["--slow"] : [])].join(", ");
    print(process.stdout, `${name.padEnd(width)}  ${rules.join(" ")}${wants && `  (needs ${wants})`}`);
  }
}

async function run(select: string[], options: Options): Promise<void> {
  const { client, skip, exclusive, slow, bail, jobs, patience, scratch, profile, repeat, trace } = options;
  const backend = await backendOf(options);
  const known = options.knownFailures === undefined ? "" : await readFile(options.knownFailures, "utf8");
  // Open each report file now, so that a path that cannot be written fails before the run and not after it.
  for (const path of [options.junit, options.scorecard, options.html])
    if (path !== undefined) await writeFile(path, "", { flag: "a" });
  const progress = options.json ? process.stderr : process.stdout;
  let [done, total] = [0, 0];
  const report = await runConformance({
    ...{ backend, client, select, skip, exclusive, slow, bail, jobs, patience, scratch, profile, repeat, trace },
    knownFailures: parseKnownFailures(known),
    rerun: rerunLine(options),
    signal: onInterrupt(),
    onStart(run, count) {
      total = count;
      print(progress, formatStart(run, total));
    },
    onResult: (result) => print(progress, formatProgress(result, ++done, total)),
  });
  print(progress, `\n${formatSummary(report)}`);
  if (options.json) print(process.stdout, JSON.stringify(report, null, 2));
  if (options.junit !== undefined) await writeFile(options.junit, formatJunit(report));
  if (options.scorecard !== undefined)
    await writeFile(options.scorecard, `# Scorecard\n\n${formatScorecard([report])}`);
  if (options.html !== undefined) await writeFile(options.html, formatHtml(report));
  process.exitCode = exitCodeOf(report);
}

async function backendOf(options: Options): Promise<BackendOptions> {
  const { via, viaShell, qga, sandboxd, protocol, encoding, http } = options;
  // An empty command prefix, such as `--via ""`, would run every case on this machine.
  if ((via ?? viaShell ?? qga ?? sandboxd ?? options.client)?.trim() === "") {
    throw new Error("--via, --via-shell, --qga, --sandboxd and --client need a value that is not empty");
  }
  if (via !== undefined) return { via };
  if (viaShell !== undefined) return { viaShell };
  if (qga !== undefined) return { qga };
  // GUESTWIRE_TOKEN is for a guestwire backend, and must not be sent to another program.
  if (sandboxd !== undefined) return { sandboxd, token: options.tokenFile && (await tokenOf(options)) };
  return { target: targetOf(options), token: await tokenOf(options), wire: { protocol, encoding, http } };
}

function rerunLine(options: Options): string {
  const words = RERUN.flatMap((name) => {
    const value = options[name];
    const flag = `--${name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
    return value === undefined ? [] : value === true ? [flag] : [flag, shellQuote(String(value))];
  });
  return ["guestwire", "conformance", ...words].join(" ");
}

/** The first signal lets the cases under way clean up. A second ends the process. */
function onInterrupt(): AbortSignal {
  const controller = new AbortController();
  const interrupt = (): void => {
    process.off("SIGINT", interrupt).off("SIGTERM", interrupt);
    note("cleaning up the cases under way; interrupt again to leave them");
    controller.abort();
  };
  process.on("SIGINT", interrupt).on("SIGTERM", interrupt);
  // A failed write to stdout, as when a pipe to `head` closes, also stops the run.
  process.stdout.on("error", () => controller.abort());
  return controller.signal;
}

function exitCodeOf({ ok, counts }: Report): number {
  if (ok) return 0;
  // The code is 125 only if cases broke and none failed. If neither happened, the profile was not reached, which is 1.
  return counts.failed + counts["unexpected-pass"] > 0 || counts.broken === 0 ? 1 : EXIT.failed;
}

function print(stream: NodeJS.WriteStream, text: string): void {
  stream.write(`${escapeControlsInLines(text)}\n`);
}

function positive(parse: (text: string) => number): (text: string) => number {
  return (text) => {
    if (parse(text) > 0) return parse(text);
    throw new InvalidArgumentError("Give more than 0.");
  };
}

function absolute(path: string): string {
  if (path.startsWith("/")) return path;
  throw new InvalidArgumentError("Give an absolute path.");
}
