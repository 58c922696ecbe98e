import { existsSync } from "node:fs";
import { findProgram, runOnHost } from "./host-command.ts";
import { exclusively } from "./lock.ts";
import { type Progress, reportOnStderr } from "./progress.ts";

/** The packages whose name in Alpine differs from their name in Debian. */
const ALPINE_NAMES: Record<string, string> = {
  "libc6-dev": "musl-dev",
  "libuv1-dev": "libuv-dev",
  "linux-libc-dev": "linux-headers",
  "nginx-light": "nginx",
  "perl-base": "perl",
  "python3-venv": "python3",
  "qemu-system-arm": "qemu-system-aarch64",
  "qemu-system-x86": "qemu-system-x86_64",
};

/** Whether this is root on Debian, Ubuntu or another of their family. */
export function canInstallPackages(): boolean {
  return process.getuid?.() === 0 && existsSync("/etc/debian_version") && findProgram("apt-get") !== undefined;
}

/**
 * Installs packages from the host's own apt sources. If this process may not do that, the error gives the command to
 * run.
 */
export async function installPackages(packages: string[], progress: Progress = reportOnStderr): Promise<void> {
  if (!canInstallPackages()) throw new Error(installAdvice(packages));
  const env = { DEBIAN_FRONTEND: "noninteractive" };
  const apt = ["apt-get", "-qq", "-o", "DPkg::Lock::Timeout=600"] as const;
  const install = () => runOnHost([...apt, "install", "-y", "--no-install-recommends", ...packages], { env });
  progress(`installing ${packages.join(", ")}`);
  await exclusively("apt-get", () =>
    install().catch(async () => {
      // The package lists are missing or stale. A source that fails to update may not be one that we need.
      await runOnHost([...apt, "update"], { env }).catch(() => {});
      return install();
    }),
  );
}

/** The command that installs these packages, which go by Debian's names. */
export function installAdvice(packages: string[]): string {
  if (findProgram("apk")) {
    const names = packages.map((name) => ALPINE_NAMES[name] ?? name);
    return `missing ${names.join(", ")}. On Alpine run, as root: apk add ${names.join(" ")}`;
  }
  return `missing ${packages.join(", ")}. On Debian or Ubuntu run: sudo apt-get install ${packages.join(" ")}`;
}
