import { join } from "node:path";
import type { Architecture } from "./architecture.ts";
import { BUNDLE_HOME, planBundle } from "./bundle.ts";
import { busyboxProgram, busyboxRoot } from "./busybox.ts";
import { cached } from "./cache.ts";
import { unpackPackages } from "./debian-archive.ts";
import { below, copy, type FileTree, fingerprint, folder, link, text } from "./file-tree.ts";
import { GUESTWIRE_INIT, MOUNT_POINTS } from "./install.ts";
import { AGENT_MODULES, DISK_MODULES, kernelModules, NETWORK_MODULES } from "./kernel.ts";
import type { Progress } from "./progress.ts";
import { writeCpio } from "./write-cpio.ts";

export interface InitramfsOptions {
  arch: Architecture;
  /** The kernel whose modules go into the initramfs. */
  kernel: string;
  node?: string;
  progress: Progress;
}

/**
 * The path of Debian's static bash. The default guest needs it because busybox's shell cannot keep functions in a
 * session.
 */
export async function bashProgram(arch: Architecture, progress?: Progress): Promise<string> {
  return join(await unpackPackages(["bash-static"], { arch, progress }), "bin/bash-static");
}

/** The default guest, which lives in memory: busybox, bash and a bundle, with guestwire-init as PID 1. */
export async function defaultGuestInitramfs({ arch, kernel, node, progress }: InitramfsOptions): Promise<string> {
  const bundle = await planBundle({ arch, node, progress });
  const tree = {
    ...MOUNT_POINTS,
    ...(await busyboxRoot(arch, progress)),
    "bin/bash": copy(await bashProgram(arch, progress), 0o755),
    ...(await kernelModules(kernel, [...AGENT_MODULES, ...NETWORK_MODULES])).tree,
    ...below(BUNDLE_HOME.slice(1), bundle.tree),
    ...bundle.fixedFiles,
    init: link(GUESTWIRE_INIT),
  };
  return cachedCpio(`default-guest-${arch}`, tree, progress);
}

/**
 * An initramfs for booting a disk. It loads the drivers, so that the image needs none, and then mounts `root=` and runs
 * `init=` as the kernel would.
 */
export async function diskBootInitramfs({ arch, kernel, progress }: InitramfsOptions): Promise<string> {
  const modules = await kernelModules(kernel, [...AGENT_MODULES, ...NETWORK_MODULES, ...DISK_MODULES]);
  const tree = {
    ...modules.tree,
    "module-order": text(modules.order.map((path) => `/${path}\n`).join("")),
    busybox: copy(await busyboxProgram(arch, progress), 0o755),
    init: text(DISK_BOOT_SCRIPT, 0o755),
    dev: folder(),
    proc: folder(),
    image: folder(),
  };
  return cachedCpio(`disk-boot-${arch}`, tree, progress);
}

// Debian's static busybox runs its own programs by name, through /proc/self/exe, so it needs no links.
const DISK_BOOT_SCRIPT = `#!/busybox sh
/busybox mount -t proc proc /proc
mount -t devtmpfs devtmpfs /dev
fail() { echo "guestwire-boot: $*"; poweroff -f; }
for module in $(cat /module-order); do insmod "$module"; done

set -f
root=/dev/vda mode=rw type=auto init=
for word in $(cat /proc/cmdline); do
  case $word in
    root=*) root=\${word#*=} ;;
    rootfstype=*) type=\${word#*=} ;;
    init=*) init=\${word#*=} ;;
    ro | rw) mode=$word ;;
    --) has_agent_flags=yes; break ;;
  esac
done
mount -t "$type" -o "$mode" "$root" /image ||
  fail "cannot mount $root, of" $(ls /dev | grep ^vd) "(for a partition, add a kernel argument such as root=/dev/vda1)"

[ -e /image${BUNDLE_HOME} ] || [ -L /image/opt ] ||
  echo "guestwire-boot: the image has no ${BUNDLE_HOME}: add it with guestwire bundle --into"
[ "$init" ] || [ -e /image/sbin/init ] || [ -L /image/sbin/init ] || init=${GUESTWIRE_INIT}
init=\${init:-/sbin/init}
[ -e "/image$init" ] || [ -L "/image$init" ] || fail "the image has no $init"
case $has_agent_flags,$init,$(readlink "/image$init") in
  ,* | *guestwire-init*) ;;
  *) fail "only guestwire-init passes flags on to the agent: put them in the image's /etc/guestwire/agent.json" ;;
esac
mount --move /dev /image/dev
umount /proc
exec /busybox switch_root /image "$init" "$@"
`;

async function cachedCpio(kind: string, tree: FileTree, progress: Progress): Promise<string> {
  const name = "initramfs.cpio";
  const build = (draft: string): Promise<void> => {
    progress(`building the initramfs (${kind})`);
    return writeCpio(tree, join(draft, name));
  };
  return join(await cached({ kind, key: await fingerprint(tree), progress, build }), name);
}
