// Fetches from Debian's archive with an apt that has its own sources, lists and status. It needs no root, changes
// nothing on the host, checks signatures as ever, and gives the same files on Debian and Ubuntu.
import { existsSync } from "node:fs";
import { mkdir, readdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { ARCHITECTURES, type Architecture, parseArchitecture } from "./architecture.ts";
import { cached } from "./cache.ts";
import { findProgram, runOnHost } from "./host-command.ts";
import { type Progress, reportOnStderr } from "./progress.ts";
import { canInstallPackages, installAdvice, installPackages } from "./system-packages.ts";

export const DEBIAN_SUITE = "bookworm";
const KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg";
/** The archive drops superseded packages, so lists go stale. */
const LISTS_LIFETIME_MS = 6 * 3_600_000;

export interface UnpackOptions {
  /** Debian's code name for a release. */
  suite?: string;
  arch?: Architecture;
  /** Also unpack all that the packages depend on, down to libc, or only the dependencies whose names match. */
  dependencies?: boolean | RegExp;
  progress?: Progress;
}

export function debianMirror(): string {
  return process.env.GUESTWIRE_DEBIAN_MIRROR || "http://deb.debian.org/debian";
}

/** Unpacks Debian packages into the cache, running none of their scripts. Returns the folder that stands for `/`. */
export function unpackPackages(packages: string[], options: UnpackOptions = {}): Promise<string> {
  const { suite = DEBIAN_SUITE, arch = parseArchitecture(), dependencies = false, progress = reportOnStderr } = options;
  return cached({
    kind: `${packages[0]}-${suite}-${arch}`,
    key: [packages, String(dependencies)],
    progress,
    async build(folder) {
      const apt = await privateApt(suite, arch, progress);
      progress(`downloading ${packages.join(", ")} (Debian ${suite}, ${arch})`);
      const names = new Set(packages);
      if (dependencies) {
        const plan = await apt(["install", "--simulate", "--no-install-recommends", ...packages]);
        for (const [name] of plan.matchAll(/(?<=^Inst )\S+/gm)) {
          if (dependencies === true || dependencies.test(name)) names.add(name);
        }
      }
      const downloads = join(folder, ".downloads");
      await mkdir(downloads);
      await apt(["download", ...names], downloads);
      for (const file of await readdir(downloads)) await runOnHost(["dpkg-deb", "-x", join(downloads, file), folder]);
      await rm(downloads, { recursive: true });
    },
  });
}

type Apt = (args: string[], cwd?: string) => Promise<string>;

async function privateApt(suite: string, arch: Architecture, progress: Progress): Promise<Apt> {
  if (!findProgram("apt-get") || !findProgram("dpkg-deb")) {
    throw new Error(
      "fetching from Debian needs apt-get, dpkg-deb and Debian's archive keyring: " +
        "install your distribution's apt, dpkg and debian-archive-keyring packages",
    );
  }
  const source = `deb [signed-by=${await debianKeyring(progress)}] ${debianMirror()} ${suite} main\n`;
  const state = await cached({
    kind: `lists-${suite}-${arch}`,
    key: [source, Math.floor(Date.now() / LISTS_LIFETIME_MS)],
    progress,
    async build(folder) {
      progress(`reading the list of packages (Debian ${suite}, ${arch})`);
      for (const name of ["lists/partial", "archives/partial", "empty"])
        await mkdir(join(folder, name), { recursive: true });
      await writeFile(join(folder, "sources.list"), source);
      await writeFile(join(folder, "status"), "");
      await aptIn(folder, arch)(["update", "-o", "APT::Update::Error-Mode=any"]);
    },
  });
  return aptIn(state, arch);
}

function aptIn(folder: string, arch: Architecture): Apt {
  // The host's apt.conf is read for its proxies, and then its hooks and extra indexes are cleared.
  const cleared = ["APT::Update", "APT::Architectures", "DPkg", "Acquire::IndexTargets::deb::DEP-11"];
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
    "APT::Architecture": ARCHITECTURES[arch].debian,
    "APT::Default-Release": "",
    // As root, apt would download as the user _apt, who cannot reach the cache.
    "APT::Sandbox::User": "root",
    "Acquire::Languages": "none",
    "Acquire::Retries": "3",
    "Debug::NoLocking": "true",
  };
  const flags = Object.entries(settings).flatMap(([name, value]) => ["-o", `${name}=${value}`]);
  const config = join(folder, "apt.conf");
  return async (args, cwd) => {
    if (!existsSync(config)) await writeFile(config, cleared.map((name) => `#clear ${name};\n`).join(""));
    return (await runOnHost(["apt-get", "-q", "-c", config, ...flags, ...args], { cwd })).toString();
  };
}

/** The keys that sign Debian's archive. Ubuntu does not install them, but has them in its own signed archive. */
export async function debianKeyring(progress: Progress = reportOnStderr): Promise<string> {
  const name = "debian-archive-keyring";
  if (!existsSync(KEYRING) && canInstallPackages()) await installPackages([name], progress);
  if (existsSync(KEYRING)) return KEYRING;
  const root = await cached({
    kind: name,
    key: [],
    progress,
    async build(folder) {
      await runOnHost(["apt-get", "download", name], { cwd: folder }).catch((cause) => {
        throw new Error(installAdvice([name]), { cause });
      });
      for (const file of await readdir(folder)) await runOnHost(["dpkg-deb", "-x", file, "."], { cwd: folder });
    },
  });
  return join(root, KEYRING);
}
