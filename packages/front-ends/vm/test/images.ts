// The root folders that the guest tests boot.
import { mkdir, mkdtemp, rm, symlink, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import {
  busyboxRoot,
  cached,
  DEBIAN_SUITE,
  debianKeyring,
  debianMirror,
  parseArchitecture,
  provideProgram,
  reportOnStderr,
  runOnHost,
  unpackPackages,
  writeFolder,
} from "@guestwire/image";
import { runCli } from "@guestwire/testing";

/**
 * Calls `use` with the path for a temporary root folder, and removes the folder afterwards. A guest that was booted
 * from it has its own copy, and keeps running.
 */
export async function withRoot<T>(use: (root: string) => Promise<T>): Promise<T> {
  const scratch = await mkdtemp(join(tmpdir(), "guestwire-test-"));
  try {
    return await use(join(scratch, "root"));
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}

export async function writeBusybox(root: string, arch = parseArchitecture()): Promise<void> {
  await writeFolder(await busyboxRoot(arch), root);
}

const WITH_SYSTEMD = ["systemd-sysv", "kmod", "procps", "busybox-static"];

/**
 * Writes a minimal Debian with these packages to `root`. debootstrap makes it once, and later calls copy it from the
 * cache.
 */
export async function writeDebian(root: string, packages = WITH_SYSTEMD): Promise<void> {
  const image = await cached({
    kind: `debootstrap-${packages[0]}`,
    key: [DEBIAN_SUITE, process.arch, packages],
    async build(folder) {
      if (process.getuid?.() !== 0) throw new Error("debootstrap needs root: run the full tests as root");
      const { command } = await provideProgram({ name: "debootstrap", package: "debootstrap" });
      const flags = ["--variant=minbase", `--include=${packages}`, `--keyring=${await debianKeyring()}`];
      reportOnStderr(`running debootstrap for ${packages.join(", ")}`);
      // debootstrap gets its own mount namespace, so that whatever it mounts in the folder goes away when it ends.
      await runOnHost(["unshare", "--mount", ...command, ...flags, DEBIAN_SUITE, join(folder, "root"), debianMirror()]);
      await rm(join(folder, "root/var/cache/apt"), { recursive: true });
    },
  });
  await runOnHost(["cp", "-a", "--reflink=auto", join(image, "root"), root]);
  // The conformance suite needs a user who is in two groups.
  await runOnHost(["chroot", root, "/usr/sbin/useradd", "--create-home", "--groups", "users", "guest"]);
}

export const TOKEN = "the-token";

/** Gives the image's agent a token, and limits that are small enough for the conformance suite to fill. */
export async function writeSettings(root: string): Promise<void> {
  const settings = { tokenFile: "/etc/guestwire/token", maxRunning: 48, maxFinished: 200 };
  await mkdir(join(root, "etc/guestwire"));
  await writeFile(join(root, settings.tokenFile), TOKEN, { mode: 0o600 });
  await writeFile(join(root, "etc/guestwire/agent.json"), JSON.stringify(settings));
}

/** Adds busybox's init, with these lines as its /etc/inittab. */
async function writeBusyboxInit(root: string, inittab: string[]): Promise<void> {
  await mkdir(join(root, "sbin"), { recursive: true });
  await symlink("/bin/busybox", join(root, "sbin/init"));
  await writeFile(join(root, "etc/inittab"), inittab.join("\n"));
}

export async function writeBusyboxWithInit(root: string): Promise<void> {
  await writeBusybox(root);
  await writeBusyboxInit(root, ["::sysinit:/bin/mount -t tmpfs tmpfs /run"]);
}

/** Writes an image that runs OpenRC under busybox's init, as Alpine does. It is made from Debian's packages. */
export async function writeOpenRc(root: string): Promise<void> {
  await runOnHost(["cp", "-a", await unpackPackages(["openrc"], { dependencies: true }), root]);
  await writeFolder({ ...(await busyboxRoot(parseArchitecture())), "usr/bin": { kind: "folder", mode: 0o755 } }, root);
  await symlink("/run", join(root, "var/run"));
  await writeFile(join(root, "etc/init.d/localmount"), "#!/sbin/openrc-run\n", { mode: 0o755 });
  await writeBusyboxInit(root, [
    "::sysinit:/sbin/openrc sysinit",
    "::wait:/sbin/openrc default",
    "::shutdown:/sbin/openrc shutdown",
  ]);
}

/** An image for each init that `guestwire bundle --into` knows. */
export const INITS: [name: string, write: (root: string) => Promise<void>][] = [
  ["guestwire-init", writeBusybox],
  ["busybox's init", writeBusyboxWithInit],
  ["OpenRC", writeOpenRc],
  ["systemd", writeDebian],
];

/** Debian's build of Node 24. It is linked to dozens of libraries, so it is also a good test of the bundler. */
export async function node24(arch = parseArchitecture()): Promise<string> {
  return join(await unpackPackages(["nodejs"], { suite: "forky", arch, dependencies: true }), "usr/bin/node");
}

/** Runs `guestwire bundle --into`, and returns what it said. */
export async function bundleInto(root: string, ...flags: string[]): Promise<string> {
  const { code, stderr } = await runCli(["bundle", "--into", root, ...flags]);
  if (code !== 0) throw new Error(stderr);
  return stderr;
}
