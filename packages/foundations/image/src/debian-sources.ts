// Where Debian's packages come from, and which keys vouch for them.
import { readFile, realpath } from "node:fs/promises";
import { join } from "node:path";
import { type Architecture, parseArchitecture } from "./architecture.ts";
import { cached } from "./cache.ts";
import { RELEASE_KEY } from "./debian-release-key.ts";
import { type Apt, downloadInto, privateApt } from "./private-apt.ts";
import { type Progress, reportOnStderr } from "./progress.ts";

const DEFAULT_MIRROR = "http://deb.debian.org/debian";
const DEFAULT_SNAPSHOTS = "http://snapshot.debian.org/archive/debian";
/** A suite that is still in testing has no security archive, and gets its fixes as ordinary updates. */
const SUITES_WITH_SECURITY = ["bullseye", "bookworm", "trixie"];
/** How long a fetched keyring is used. Debian adds a release's keys long before it signs with only those. */
const KEYRING_LIFETIME_MS = 30 * 24 * 3_600_000;

export function debianMirror(): string {
  return (process.env.GUESTWIRE_DEBIAN_MIRROR || DEFAULT_MIRROR).replace(/\/+$/, "");
}

/** The path of a file with the keys that sign Debian's archive today. */
export async function debianKeyring(progress: Progress = reportOnStderr): Promise<string> {
  const name = "debian-archive-keyring";
  const root = await cached({
    kind: name,
    key: [Math.floor(Date.now() / KEYRING_LIFETIME_MS)],
    progress,
    async build(folder) {
      const { suite, bytes: keyring } = RELEASE_KEY;
      const sources = [`deb ${debianMirror()} ${suite} main`];
      const apt = await privateApt({ name: `${suite}-keys`, sources, keyring, arch: parseArchitecture(), progress });
      await downloadInto(folder, apt, [name]);
    },
  });
  return realpath(join(root, `usr/share/keyrings/${name}.gpg`));
}

/** An apt for a suite as it is today, with its security updates. `NAME-backports` is NAME with its backports preferred. */
export async function aptForSuite(suite: string, arch: Architecture, progress: Progress): Promise<Apt> {
  const keyring = await readFile(await debianKeyring(progress));
  const read = (sources: string[]): Promise<Apt> => privateApt({ name: suite, sources, keyring, arch, progress });
  const mirror = debianMirror();
  const release = suite.replace(/-backports$/, "");
  if (release !== suite) {
    const apt = await read([`deb ${mirror} ${release} main`, `deb ${mirror} ${suite} main`]);
    return (args, cwd) => apt(["--target-release", suite, ...args], cwd);
  }
  const main = `deb ${mirror} ${suite} main`;
  if (!SUITES_WITH_SECURITY.includes(suite)) return read([main]);

  const named = process.env.GUESTWIRE_DEBIAN_SECURITY_MIRROR;
  const security = named || `${mirror}-security`;
  return read([main, `deb ${security} ${suite}-security main`]).catch(async (error) => {
    // A missing security archive is tolerated only if its address was guessed. A bad signature or an outage never is.
    if (named || mirror === DEFAULT_MIRROR || !/does not have a Release file/.test(error.message)) throw error;
    const apt = await read([main]);
    progress(`going on without security updates, which are not at ${security}: set GUESTWIRE_DEBIAN_SECURITY_MIRROR`);
    return apt;
  });
}

/**
 * An apt for a suite as it was at a time such as `20261030T120000Z`. Returns undefined if the user has set a mirror but
 * no mirror of snapshots, since such a host may be unable, or not allowed, to reach Debian's own servers.
 */
export async function aptForSnapshot(
  suite: string,
  time: string,
  arch: Architecture,
  progress: Progress,
): Promise<Apt | undefined> {
  const named = process.env.GUESTWIRE_DEBIAN_SNAPSHOT_MIRROR;
  if (!named && debianMirror() !== DEFAULT_MIRROR) return undefined;
  // A snapshot's package lists are still signed, but have expired.
  const sources = [`deb [check-valid-until=no] ${named || DEFAULT_SNAPSHOTS}/${time} ${suite} main`];
  const keyring = await readFile(await debianKeyring(progress));
  return privateApt({ name: `${suite}-${time}`, sources, keyring, arch, progress });
}
