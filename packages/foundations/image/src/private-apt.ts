// Runs apt with sources, keys, lists and status of its own. It needs no root, changes nothing on the host, still checks
// signatures, and gives the same files on every distribution.
import { mkdir, readdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { ARCHITECTURES, type Architecture } from "./architecture.ts";
import { cached } from "./cache.ts";
import { findProgram, runOnHost } from "./host-command.ts";
import type { Progress } from "./progress.ts";

/** How long package lists are reused. They go stale, because the archive drops superseded packages. */
const LISTS_LIFETIME_MS = 6 * 3_600_000;
/** The host's apt.conf is read for its proxy settings. Its hooks and extra indexes, listed here, are then cleared. */
const CLEARED = ["APT::Update", "APT::Architectures", "DPkg", "Acquire::IndexTargets::deb::DEP-11"];

/** Runs apt-get, and returns its stdout. */
export type Apt = (args: string[], cwd?: string) => Promise<string>;

export interface AptRequest {
  /** Names these sources in messages and in the cache. */
  name: string;
  /** Lines of a sources.list. */
  sources: string[];
  /** The only keys whose signatures count. */
  keyring: Buffer;
  arch: Architecture;
  progress: Progress;
}

export async function privateApt({ name, sources, keyring, arch, progress }: AptRequest): Promise<Apt> {
  if (!findProgram("apt-get") || !findProgram("dpkg-deb")) {
    throw new Error(
      "fetching from Debian needs apt-get and dpkg-deb: install your distribution's apt and dpkg packages",
    );
  }
  const state = await cached({
    kind: `lists-${name}-${arch}`,
    key: [sources, keyring.toString("base64"), Math.floor(Date.now() / LISTS_LIFETIME_MS)],
    progress,
    async build(folder) {
      progress(`reading the list of packages (Debian ${name}, ${arch})`);
      for (const part of ["lists/partial", "archives/partial", "keys", "empty"]) {
        await mkdir(join(folder, part), { recursive: true });
      }
      await writeFile(join(folder, "sources.list"), sources.map((line) => `${line}\n`).join(""));
      await writeFile(join(folder, "keys/debian.gpg"), keyring);
      await writeFile(join(folder, "status"), "");
      await writeFile(join(folder, "apt.conf"), CLEARED.map((setting) => `#clear ${setting};\n`).join(""));
      await aptIn(folder, arch)(["update", "-o", "APT::Update::Error-Mode=any"]);
    },
  });
  return aptIn(state, arch);
}

/** Unpacks packages into a folder, and runs none of their scripts. */
export async function downloadInto(folder: string, apt: Apt, names: string[]): Promise<void> {
  const downloads = join(folder, ".downloads");
  await mkdir(downloads);
  await apt(["download", ...names], downloads);
  for (const file of await readdir(downloads)) await runOnHost(["dpkg-deb", "-x", join(downloads, file), folder]);
  await rm(downloads, { recursive: true });
}

function aptIn(folder: string, arch: Architecture): Apt {
  const settings = {
    "Dir::State": folder,
    "Dir::State::Lists": join(folder, "lists"),
    "Dir::State::Status": join(folder, "status"),
    "Dir::Cache": folder,
    "Dir::Log": folder,
    "Dir::Etc::SourceList": join(folder, "sources.list"),
    "Dir::Etc::SourceParts": join(folder, "empty"),
    "Dir::Etc::Preferences": join(folder, "status"),
    "Dir::Etc::PreferencesParts": join(folder, "empty"),
    // The keys are given here because a source's signed-by option cannot hold a path with a space, as the cache's may.
    "Dir::Etc::TrustedParts": join(folder, "keys"),
    "Dir::Etc::Trusted": join(folder, "empty/none.gpg"),
    "APT::Architecture": ARCHITECTURES[arch].debian,
    "APT::Default-Release": "",
    // As root, apt would download as the user _apt, who cannot reach the cache.
    "APT::Sandbox::User": "root",
    // Require signatures, whatever the host allows for its own sources.
    "APT::Get::AllowUnauthenticated": "false",
    "Acquire::AllowInsecureRepositories": "false",
    "Acquire::Languages": "none",
    "Acquire::Retries": "3",
    "Debug::NoLocking": "true",
  };
  const flags = Object.entries(settings).flatMap(([name, value]) => ["-o", `${name}=${value}`]);
  const command = ["apt-get", "-q", "-c", join(folder, "apt.conf"), ...flags] as const;
  return async (args, cwd) => (await runOnHost([...command, ...args], { cwd })).toString();
}
