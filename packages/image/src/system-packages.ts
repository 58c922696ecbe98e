import { existsSync } from "node:fs";
import { findProgram, runOnHost } from "./host-command.ts";
import { exclusively } from "./lock.ts";
import { type Progress, reportOnStderr } from "./progress.ts";

/** Whether this is root on Debian, Ubuntu or another of their family. */
export function canInstallPackages(): boolean {
  return process.getuid?.() === 0 && existsSync("/etc/debian_version") && findProgram("apt-get") !== undefined;
}

/** Installs packages from the host's own apt sources. Where it may not, the error gives the command to run. */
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

export function installAdvice(packages: string[]): string {
  return `missing ${packages.join(", ")}. On Debian or Ubuntu run: sudo apt-get install ${packages.join(" ")}`;
}
