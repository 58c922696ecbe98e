import { type Architecture, parseArchitecture } from "./architecture.ts";
import { cached } from "./cache.ts";
import { aptForSnapshot, aptForSuite } from "./debian-sources.ts";
import { type Apt, downloadInto } from "./private-apt.ts";
import { type Progress, reportOnStderr } from "./progress.ts";

export const DEBIAN_SUITE = "bookworm";

/** Pins a package to one version. Once Debian's archive has dropped that version, it is taken from a snapshot. */
export interface Pin {
  /** The upstream version, such as `0.3.0`. Debian's own revisions and rebuilds of it count too. */
  version: string;
  /** A time at which the suite had that version, such as `20261030T120000Z`. */
  snapshot: string;
}

export interface UnpackOptions {
  /** Debian's code name for a release, or its backports, as in `trixie-backports`. */
  suite?: string;
  arch?: Architecture;
  /**
   * Also unpack all that the packages depend on, down to libc. With a pattern, unpack only those of the packages and
   * their dependencies whose names match.
   */
  dependencies?: boolean | RegExp;
  /** Applies to the first of the packages. */
  pin?: Pin;
  progress?: Progress;
}

/** Unpacks Debian packages into the cache, running none of their scripts. Returns the folder that holds their files. */
export function unpackPackages(packages: string[], options: UnpackOptions = {}): Promise<string> {
  const { suite = DEBIAN_SUITE, arch = parseArchitecture(), dependencies = false, pin } = options;
  const { progress = reportOnStderr } = options;
  const [first = ""] = packages;
  return cached({
    kind: `${first}-${suite}-${arch}`,
    key: [packages, String(dependencies), pin],
    progress,
    async build(folder) {
      let apt = await aptForSuite(suite, arch, progress);
      if (pin && !(await offers(apt, first, pin.version))) {
        const snapshot = await aptForSnapshot(suite, pin.snapshot, arch, progress);
        if (snapshot && !(await offers(snapshot, first, pin.version))) {
          throw new Error(`neither Debian ${suite} nor its snapshot of ${pin.snapshot} has ${first} ${pin.version}`);
        }
        if (snapshot) apt = snapshot;
        else {
          progress(
            `your mirror no longer has ${first} ${pin.version}, so an untested version is taken: ` +
              "set GUESTWIRE_DEBIAN_SNAPSHOT_MIRROR to get that one",
          );
        }
      }
      progress(`downloading ${packages.join(", ")} (Debian ${suite}, ${arch})`);
      const names = dependencies ? [...(await versionsToInstall(apt, packages)).keys()] : packages;
      const wanted = dependencies instanceof RegExp ? names.filter((name) => dependencies.test(name)) : names;
      await downloadInto(folder, apt, wanted);
    },
  });
}

/** The version of each package that an empty system would need, by its name. */
async function versionsToInstall(apt: Apt, packages: string[]): Promise<Map<string, string>> {
  const plan = await apt(["install", "--simulate", "--no-install-recommends", ...packages]);
  return new Map([...plan.matchAll(/^Inst (\S+) \((\S+)/gm)].map(([, name = "", version = ""]) => [name, version]));
}

async function offers(apt: Apt, name: string, upstreamVersion: string): Promise<boolean> {
  // apt fails if the package has left the suite, or cannot be installed from it just now.
  const versions = await versionsToInstall(apt, [name]).catch(() => undefined);
  return versions?.get(name)?.startsWith(`${upstreamVersion}-`) ?? false;
}
