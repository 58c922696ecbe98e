// Installs a bundle in an image's root folder, and has the image's init start it.
import { existsSync } from "node:fs";
import { lstat, readFile, stat } from "node:fs/promises";
import { basename, join } from "node:path";
import { BUNDLE_HOME, type Bundle, clearBundleFolder } from "./bundle.ts";
import { below, type FileTree, folder, link, text } from "./file-tree.ts";
import { INITTAB_ENTRY, OPENRC_SERVICE, SYSTEMD_UNIT } from "./services.ts";
import { resolveInRoot, writeFolder } from "./write-folder.ts";

export const INIT_SYSTEMS = ["systemd", "openrc", "busybox", "guestwire"] as const;
export type InitSystem = (typeof INIT_SYSTEMS)[number];

export interface Installation {
  init: InitSystem;
  /** What the kernel's command line must hold for the agent to start, if anything. */
  kernelArgument?: string;
}

export const GUESTWIRE_INIT = `${BUNDLE_HOME}/bin/guestwire-init`;

/** A read-only root cannot gain these later. */
export const MOUNT_POINTS: FileTree = {
  dev: folder(),
  proc: folder(0o555),
  run: folder(),
  sys: folder(0o555),
  tmp: folder(0o1777),
  workspace: folder(),
};

/** Can be repeated, to upgrade. With no `init`, the image's own is detected. */
export async function installBundle(bundle: Bundle, root: string, init?: InitSystem): Promise<Installation> {
  if (!(await stat(root).catch(() => undefined))?.isDirectory()) {
    throw new Error(`${root} is not a folder: name the root folder of an image (mount a disk image first)`);
  }
  init ??= await detectInit(root);
  const startUp = await startUpFiles(root, init);
  await clearBundleFolder(await resolveInRoot(root, BUNDLE_HOME), bundle);
  const tree = { ...MOUNT_POINTS, ...below(BUNDLE_HOME.slice(1), bundle.tree), ...bundle.fixedFiles, ...startUp };
  await writeFolder(tree, root);
  const needsArgument = init === "guestwire" && basename(await resolveInRoot(root, "sbin/init")) !== "guestwire-init";
  return { init, kernelArgument: needsArgument ? `init=${GUESTWIRE_INIT}` : undefined };
}

async function detectInit(root: string): Promise<InitSystem> {
  const has = async (path: string): Promise<boolean> => existsSync(await resolveInRoot(root, path));
  const init = basename(await resolveInRoot(root, "sbin/init"));
  if (init === "systemd") return "systemd";
  if (init === "guestwire-init" || !(await has("sbin/init"))) return "guestwire";
  if (await has("sbin/openrc-run")) return "openrc";
  return init === "busybox" && (await has("etc/inittab")) ? "busybox" : "guestwire";
}

async function startUpFiles(root: string, init: InitSystem): Promise<FileTree> {
  switch (init) {
    case "systemd":
      return below("etc/systemd", {
        "system/guestwire-agent.service": text(SYSTEMD_UNIT),
        "system/multi-user.target.wants/guestwire-agent.service": link("../guestwire-agent.service"),
        // Image builders run `systemctl preset-all`, which under Fedora's and Arch's rules disables all other units.
        "system-preset/10-guestwire.preset": text("enable guestwire-agent.service\n"),
      });
    case "openrc":
      return {
        "etc/init.d/guestwire-agent": text(OPENRC_SERVICE, 0o755),
        "etc/runlevels/default/guestwire-agent": link("/etc/init.d/guestwire-agent"),
      };
    case "busybox": {
      const path = await resolveInRoot(root, "etc/inittab");
      const table = existsSync(path) ? await readFile(path, "utf8") : "";
      if (table.includes(GUESTWIRE_INIT)) return {};
      return { "etc/inittab": text(`${table.replace(/(?<=[^\n])$/, "\n")}${INITTAB_ENTRY}\n`) };
    }
    case "guestwire": {
      const taken = await lstat(join(await resolveInRoot(root, "sbin"), "init")).catch(() => undefined);
      return taken ? {} : { "sbin/init": link(GUESTWIRE_INIT) };
    }
  }
}
