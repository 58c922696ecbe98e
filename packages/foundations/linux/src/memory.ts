import { checked, native } from "./native.ts";

/** Creates an anonymous file in memory (a memfd). It exists for as long as any process has it open. */
export function createMemoryFile(): number {
  return checked("memfd_create", native().memoryCreate());
}

/**
 * Maps part of a file as shared memory, so writes to the buffer change the file. The mapping stays until the process
 * ends.
 */
export function mapFile(fd: number, offset: number, length: number): ArrayBuffer {
  return checked("mmap", native().memoryMap(fd, offset, length));
}

/**
 * Frees the memory behind part of a mapping, which then reads as zeros. Returns false if the range does not consist of
 * whole kernel pages.
 */
export function releaseMapped(range: Uint8Array): boolean {
  return native().memoryRelease(range) === 0;
}
