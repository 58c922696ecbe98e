import { checked, native } from "./native.ts";

/** A file that lies in memory and has no name. It lasts for as long as any process has it open. */
export function createMemoryFile(): number {
  return checked("memfd_create", native().memoryCreate());
}

/** What is stored in the result is stored in the file. The mapping stays until the process ends. */
export function mapFile(fd: number, offset: number, length: number): ArrayBuffer {
  return checked("mmap", native().memoryMap(fd, offset, length));
}

/**
 * Gives a part of a mapping back to the kernel, after which it reads as zeros. False if the range is not made of
 * whole pages of the kernel's.
 */
export function releaseMapped(range: Uint8Array): boolean {
  return native().memoryRelease(range) === 0;
}
