// Measures an agent's memory. RSS alone is not enough: the agent's shared memory is a memfd, whose pages count in RSS
// only while they are mapped.
import { readdirSync, readFileSync, readlinkSync, statSync } from "node:fs";

const SAMPLE_MS = 10;
const BLOCK_BYTES = 512;

export interface MemoryWatch {
  /** The process's resident size, with its shared memory counted once and whole. */
  now(): number;
  /** The highest value of `now` so far. The kernel keeps no peak for shared memory, so that part is sampled. */
  peak(): number;
  stop(): void;
}

/** Starts sampling the memory of the serving process `pid`. Sampling stops by itself when that process ends. */
export function watchMemory(pid: number): MemoryWatch {
  const files = memoryFilesOf(pid);
  let peak = 0;
  const now = (): number => {
    const status = readFileSync(`/proc/${pid}/status`, "utf8");
    const field = (name: string): number => Number(new RegExp(`^${name}:\\s+(\\d+)`, "m").exec(status)?.[1]) * 1024;
    const bytes = field("RssAnon") + field("RssFile") + sizeOf(files);
    peak = Math.max(peak, bytes, field("VmHWM"));
    return bytes;
  };
  const stop = (): void => clearInterval(timer);
  const timer = setInterval(() => {
    try {
      now();
    } catch {
      stop();
    }
  }, SAMPLE_MS).unref();
  return { now, peak: () => Math.max(now(), peak), stop };
}

/** The allocated size of a process's memfds, whether or not it has mapped them. */
export function sharedMemoryBytes(pid: number): number {
  return sizeOf(memoryFilesOf(pid));
}

function memoryFilesOf(pid: number): string[] {
  const paths = readdirSync(`/proc/${pid}/fd`).map((fd) => `/proc/${pid}/fd/${fd}`);
  return paths.filter((path) => {
    try {
      return readlinkSync(path).startsWith("/memfd:");
    } catch {
      // It was closed after the listing.
      return false;
    }
  });
}

function sizeOf(files: string[]): number {
  return files.reduce((sum, path) => sum + statSync(path).blocks * BLOCK_BYTES, 0);
}
