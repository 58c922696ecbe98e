import { mkdir, stat } from "node:fs/promises";
import { dirname, posix } from "node:path";
import { type CopyOptions, type FileOptions, type VM, VMError } from "@guestwire/client";
import type { Command } from "commander";
import { addConnectOptions, type ConnectOptions, withVM } from "../connect.ts";
import { escapeControls } from "../escape-controls.ts";
import { note } from "../exit.ts";
import { addExamples } from "../help.ts";
import { write } from "../print.ts";
import { ProgressBar } from "../progress-bar.ts";
import { interruptibly } from "../signals.ts";

const PREFIX = "guest:";
const STANDARD_STREAM = "-";
const WILDCARD = /[*?]|\[.+\]|\{.*,.*\}/s;

interface CpOptions extends ConnectOptions {
  recursive?: boolean;
  createParents?: boolean;
  user?: string;
  quiet?: boolean;
}

interface Plan {
  inward: boolean;
  sources: string[];
  destination: string;
  /** For each source in the guest that is a glob, its pattern. */
  patterns?: Map<string, string>;
}

export function define(command: Command): void {
  addConnectOptions(command)
    .usage("[options] SOURCE... DESTINATION")
    .argument("<path...>", `one side is ${PREFIX}PATH, and the other a path on this machine, or - for stdin or stdout`)
    .option("-r, --recursive", "copy folders, with all that they hold")
    .option("--create-parents", "create the folders that lead to the destination")
    .option("-u, --user <user>", "act with this user's rights in the guest: a name or uid, with an optional :group")
    .option("-q, --quiet", "show no progress bar")
    .action((paths: string[], options: CpOptions) => {
      const plan = planOf(paths);
      return withVM(options, (vm) => interruptibly((signal) => copyAll(vm, plan, options, signal)));
    });
  addExamples(command, [
    ["guestwire cp -r ./app guest:", "a project, to /workspace/app"],
    ["guestwire cp -r guest:app/dist/. ./site", "what a folder holds, into another"],
    ["guestwire cp 'guest:dist/*.whl' .", "what a glob matches in the guest"],
    ["guestwire cp guest:/var/log/build.log - | less", "a file, to stdout"],
  ]);
}

function planOf(paths: string[]): Plan {
  const inGuest = (path: string): boolean => path.startsWith(PREFIX);
  const inward = inGuest(paths.at(-1) ?? "");
  if (paths.length < 2 || paths.slice(0, -1).some((path) => inGuest(path) === inward))
    throw new Error(`give a source and a destination, with ${PREFIX} before the paths of exactly one side`);
  const sources = paths.map((path) => (inGuest(path) ? path.slice(PREFIX.length).replace(/^-?$/, "./$&") : path));
  return { inward, destination: sources.pop() as string, sources };
}

async function copyAll(vm: VM, given: Plan, cpOptions: CpOptions, signal: AbortSignal): Promise<void> {
  const { recursive, createParents, user, quiet } = cpOptions;
  const plan = await withPatterns(vm, given, await withHomes(vm, given, { user, signal }), { user, signal });
  const { inward, sources, destination, patterns } = plan;
  if (createParents && destination !== STANDARD_STREAM) {
    // With several sources, a glob or a trailing slash, the destination is itself a folder and is created too.
    const isFolder = sources.length > 1 || Boolean(patterns?.size) || destination.endsWith("/");
    const folder = isFolder ? destination : (inward ? posix.dirname : dirname)(destination);
    await (inward
      ? vm.files.makeDirectory(folder, { createParents, user, signal })
      : mkdir(folder, { recursive: true }));
  }
  if (sources.length > 1 && destination !== STANDARD_STREAM) {
    const isFolder = inward
      ? (await vm.files.stat(destination, { user, signal })).type === "directory"
      : (await stat(destination)).isDirectory();
    if (!isFolder) throw new Error(`${JSON.stringify(destination)} must be a folder, to take several sources`);
  }
  for (const source of sources) {
    const bar = process.stderr.isTTY && !quiet ? new ProgressBar() : undefined;
    const options: CopyOptions = { recursive, user, signal, onProgress: bar && ((progress) => bar.update(progress)) };
    const skipped = await copy(vm, source, plan, options)
      .catch((error) => {
        throw withAdvice(error, source, plan);
      })
      .finally(() => bar?.end());
    for (const path of skipped) note(`skipped ${escapeControls(path)}: it is not a file, a folder or a link`);
  }
}

/** Expands `~` in the guest's paths. The host's shell leaves `guest:~` alone, since that `~` does not begin a word. */
async function withHomes({ files }: VM, plan: Plan, options: FileOptions): Promise<Plan> {
  if (plan.inward) return { ...plan, destination: await files.expandHome(plan.destination, options) };
  // A bare `~` copies the home's contents. Copying the folder itself would let the guest choose a name on the host.
  const expand = (path: string): Promise<string> => files.expandHome(path.replace(/^~\/*$/, "~/."), options);
  return { ...plan, sources: await Promise.all(plan.sources.map(expand)) };
}

/**
 * Finds the sources that are globs. If a file really has such a name, as `[id].tsx` may, the source means that file.
 */
async function withPatterns({ files }: VM, given: Plan, plan: Plan, options: FileOptions): Promise<Plan> {
  if (plan.inward) return plan;
  const isThere = (path: string): Promise<boolean> =>
    files.exists(path, { ...options, follow: false }).catch((error) => {
      // A pattern may be longer than a file name can be.
      if (error instanceof VMError && error.detail.errno === "ENAMETOOLONG") return false;
      throw error;
    });
  const patterns = new Map<string, string>();
  for (const [index, source] of plan.sources.entries()) {
    const typed = (given.sources[index] as string).replace(/^~(?=\/)/, "");
    if (!WILDCARD.test(typed) || (await isThere(source))) continue;
    // The path of the home comes from the guest, so any wildcard characters in it are escaped.
    patterns.set(source, source.slice(0, -typed.length).replace(/[*?[\]{},\\]/g, "\\$&") + typed);
  }
  return { ...plan, patterns };
}

/** Rewrites the client's errors so that they name the flags of `cp` in place of the client's options. */
function withAdvice(error: unknown, source: string, { inward, destination, patterns }: Plan): unknown {
  if (!(error instanceof VMError)) return error;
  const { field, errno, path } = error.detail;
  if (field === "recursive")
    return new Error(`${JSON.stringify(source)} ${patterns?.has(source) ? "matches" : "is"} a folder: add -r`);
  if (patterns?.has(source) && (field === "hostPath" || field === "guestPath"))
    return new Error(error.message.replace(field, field === "hostPath" ? "the destination" : "the source"));
  const noFolder = inward
    ? field === "create_parents" || (errno === "EISDIR" && destination.endsWith("/"))
    : errno === "ENOENT" && path === destination && error.cause !== undefined;
  if (!noFolder) return error;
  return new VMError(error.code, `${error.message}: add --create-parents`, error.detail);
}

/** Copies one source. Resolves with the paths that were skipped. */
async function copy(
  { files }: VM,
  source: string,
  { inward, destination, patterns }: Plan,
  options: CopyOptions,
): Promise<string[]> {
  const { user, signal } = options;
  const pattern = patterns?.get(source);
  if (source === STANDARD_STREAM) {
    await files.write(destination, process.stdin, { user, signal });
  } else if (destination === STANDARD_STREAM) {
    const stopped = new Promise<void>((resolve) => signal?.addEventListener("abort", () => resolve()));
    const print = async (): Promise<void> => {
      const paths = pattern ? await files.glob(pattern, { user, signal }) : [source];
      if (paths.length === 0) throw new VMError("NOT_FOUND", `nothing in the guest matches ${JSON.stringify(pattern)}`);
      for (const path of paths)
        for await (const bytes of files.readStream(path, { user, signal })) await write("stdout", bytes);
    };
    await Promise.race([print(), stopped]);
  } else if (pattern) {
    return (await files.copyOut(pattern, destination, { ...options, glob: true })).skipped;
  } else {
    return (await (inward ? files.copyIn : files.copyOut)(source, destination, options)).skipped;
  }
  return [];
}
