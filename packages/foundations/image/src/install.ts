// Installs a bundle in an image's root folder, and has the image's init start it.

import { existsSync } from "node:fs";
import { lstat, readFile, stat } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { INIT } from "@guestwire/protocol/init";
import { BUNDLE_HOME, type Bundle, clearBundleFolder } from "./bundle.ts";
import { below, type FileTree, folder, link, text } from "./file-tree.ts";
import { INITTAB_ENTRY, OPENRC_SERVICE, SYSTEMD_UNIT } from "./services.ts";
import { resolveInRoot, writeFolder } from "./write-folder.ts";

export const INIT_SYSTEMS = ["systemd", "openrc", "busybox", "guestwire"] as const;
export type InitSystem = (typeof INIT_SYSTEMS)[number];

export interface Installation {
  init: InitSystem;
  /** The argument that the kernel's command line needs for the agent to start, if any. */
  kernelArgument?: string;
}

export const GUESTWIRE_INIT = `${BUNDLE_HOME}/${INIT}`;

/** These folders cannot be created later if the root is read-only. */
export const MOUNT_POINTS: FileTree = {
  dev: folder(),
  proc: folder(0o555),
  run: folder(),
  sys: folder(0o555),
  tmp: folder(0o1777),
  workspace: folder(),
};

/** The questions that an installation asks about an image, which may be a folder or a tree of inodes in memory. */
export interface ImageView {
  /** The last name of a path, once its links are followed. */
  realName(path: string): Promise<string>;
  exists(path: string): Promise<boolean>;
  /** Like `exists`, but also true for a dangling symbolic link. */
  isTaken(path: string): Promise<boolean>;
  /** Empty for a missing file. */
  read(path: string): Promise<string>;
}

/** Installing again upgrades the bundle. If `init` is not given, the image's own is detected. */
export async function installBundle(bundle: Bundle, root: string, init?: InitSystem): Promise<Installation> {
  if (!(await stat(root).catch(() => undefined))?.isDirectory()) {
    throw new Error(`${root} is not a folder: name the root folder of an image (mount a disk image first)`);
  }
  const image = viewOfFolder(root);
  init ??= await detectInit(image);
  const tree = await installedFiles(bundle, image, init);
  await clearBundleFolder(await resolveInRoot(root, BUNDLE_HOME), bundle);
  await writeFolder(tree, root);
  const needsArgument = init === "guestwire" && (await image.realName("sbin/init")) !== "guestwire-init";
  return { init, kernelArgument: needsArgument ? `init=${GUESTWIRE_INIT}` : undefined };
}

function viewOfFolder(root: string): ImageView {
  const exists = async (path: string): Promise<boolean> => existsSync(await resolveInRoot(root, path));
  return {
    exists,
    realName: async (path) => basename(await resolveInRoot(root, path)),
    async isTaken(path) {
      const place = join(await resolveInRoot(root, dirname(path)), basename(path));
      return (await lstat(place).catch(() => undefined)) !== undefined;
    },
    read: async (path) => ((await exists(path)) ? readFile(await resolveInRoot(root, path), "utf8") : ""),
  };
}

export async function detectInit(image: ImageView): Promise<InitSystem> {
  const init = await image.realName("sbin/init");
  if (init === "systemd") return "systemd";
  if (init === "guestwire-init" || !(await image.exists("sbin/init"))) return "guestwire";
  if (await image.exists("sbin/openrc-run")) return "openrc";
  return init === "busybox" && (await image.exists("etc/inittab")) ? "busybox" : "guestwire";
}

/** All the files that an installation writes, relative to the image's root. */
export async function installedFiles(bundle: Bundle, image: ImageView, init: InitSystem): Promise<FileTree> {
  const startUp = await startUpFiles(image, init);
  return { ...MOUNT_POINTS, ...below(BUNDLE_HOME.slice(1), bundle.tree), ...bundle.fixedFiles, ...startUp };
}

async function startUpFiles(image: ImageView, init: InitSystem): Promise<FileTree> {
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
      const table = await image.read("etc/inittab");
      if (table.includes(GUESTWIRE_INIT)) return {};
      return { "etc/inittab": text(`${table.replace(/(?<=[^\n])$/, "\n")}${INITTAB_ENTRY}\n`) };
    }
    case "guestwire":
      return (await image.isTaken("sbin/init")) ? {} : { "sbin/init": link(GUESTWIRE_INIT) };
  }
}
