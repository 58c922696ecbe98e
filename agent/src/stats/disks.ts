import { readFileSync } from "node:fs";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { AT_FDCWD, type ByteString, FileSystemStatus, fileCall, makeCalls, O_PATH } from "@guestwire/linux";
import type { DiskStatsSchema } from "@guestwire/protocol";
import { toByteString, toText } from "../files/byte-strings.ts";

/**
 * How long to wait for the disks: one second, counted in timer ticks, so that a pause of the whole guest does not make
 * them look hung.
 */
const TIMEOUT = { ticks: 20, ms: 50 };
const MAX_MOUNTS = 64;
/**
 * File systems that have no size, or that hold only the kernel's own files. Querying autofs would mount what is behind
 * it.
 */
const SIZELESS = /^(autofs|proc|sysfs|cgroup2?|devpts|devtmpfs|mqueue|debugfs|tracefs|securityfs|configfs|bpf|nsfs)$/;

type Disk = MessageInitShape<typeof DiskStatsSchema>;

interface Mount {
  id: string;
  device: string;
  path: ByteString;
  type: string;
}

/**
 * The measurements in progress, by path. Sharing them means that a hung mount ties up only one thread, however often
 * Stats is called.
 */
const pending = new Map<ByteString, Promise<Measure | undefined>>();

interface Measure {
  system: FileSystemStatus;
  mountId: string | undefined;
}

export async function diskStats(workspace: string): Promise<Disk[]> {
  const all = parseMounts(readFileSync("/proc/self/mountinfo", "latin1"));
  // If several file systems are mounted at one path, only the last is visible.
  const visible = [...new Map(all.map((mount) => [mount.path, mount])).values()];
  const mounts = visible
    .filter((mount) => !SIZELESS.test(mount.type) && visible.find(({ device }) => device === mount.device) === mount)
    .slice(0, MAX_MOUNTS);
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<undefined>((resolve) => {
    let ticks = 0;
    timer = setInterval(() => ++ticks === TIMEOUT.ticks && resolve(undefined), TIMEOUT.ms);
  });
  const paths = [toByteString(workspace), ...mounts.map(({ path }) => path)];
  const [home, ...measures] = await Promise.all(paths.map((path) => Promise.race([measureOnce(path), late])));
  clearInterval(timer);
  const homeDevice = all.find(({ id }) => id === home?.mountId)?.device;
  return mounts.flatMap(({ path, type, device }, index) => {
    const system = measures[index]?.system;
    if (!system || system.bytes.total === 0n) return [];
    const { total, free, available } = system.bytes;
    return {
      path: toText(path),
      type,
      totalBytes: total,
      usedBytes: total > free ? total - free : 0n,
      availableBytes: available,
      totalInodes: system.inodes.total,
      freeInodes: system.inodes.free,
      workspace: device === homeDevice,
    };
  });
}

export function parseMounts(mountinfo: string): Mount[] {
  return [...mountinfo.matchAll(/^(\d+) \d+ (\S+) [^ ]+ ([^ ]+) .*? - (\S+)/gm)].map(
    ([, id = "", device = "", path = "", type = ""]) => ({
      id,
      device,
      path: path.replace(/\\([0-7]{3})/g, (_, octal) => String.fromCharCode(Number.parseInt(octal, 8))),
      type,
    }),
  );
}

function measureOnce(path: ByteString): Promise<Measure | undefined> {
  const measuring =
    pending.get(path) ??
    measure(path)
      .catch(() => undefined)
      .finally(() => pending.delete(path));
  pending.set(path, measuring);
  return measuring;
}

async function measure(path: ByteString): Promise<Measure | undefined> {
  const system = new FileSystemStatus();
  const [fd = -1] = await makeCalls([fileCall.open(AT_FDCWD, path, O_PATH)], undefined, "stop");
  if (fd < 0) return undefined;
  try {
    const [result] = await makeCalls([fileCall.fileSystemStatus(fd, system)], undefined, "stop");
    if (result !== 0) return undefined;
    return { system, mountId: /^mnt_id:\s*(\d+)/m.exec(readFileSync(`/proc/self/fdinfo/${fd}`, "latin1"))?.[1] };
  } finally {
    await makeCalls([fileCall.close(fd)], undefined, "stop");
  }
}
