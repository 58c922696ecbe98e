import { closeSync, openSync, readFileSync } from "node:fs";
import type { Socket } from "node:net";
import { checked, native } from "./native.ts";
import { descriptorOf } from "./sockets.ts";

export function setClock(epochMs: number): void {
  checked("clock_settime", native().setClock(Math.floor(epochMs / 1000), Math.floor(epochMs % 1000) * 1e6));
}

/**
 * Gives the kernel up to 256 random bytes, and makes it rekey its random generator at once. Otherwise it rekeys about
 * once a minute. The new key also mixes in the CPU's own generator and the time. This needs CAP_SYS_ADMIN.
 */
export function reseedKernel(seed: Uint8Array): void {
  const fd = openSync("/dev/urandom", "r");
  try {
    checked("ioctl", native().reseedKernel(fd, seed));
  } finally {
    closeSync(fd);
  }
}

/**
 * Keeps the pages of this process's program and libraries in memory once they have been used. Writable memory is left
 * alone: V8 and malloc give it back with madvise, which fails on locked pages.
 */
export function lockCode(): void {
  for (const [, from, to] of readFileSync("/proc/self/maps", "utf8").matchAll(/^(\w+)-(\w+) r-.p \S+ \S+ \d+ +\//gm)) {
    const [start, end] = [Number(`0x${from}`), Number(`0x${to}`)];
    checked("mlock2", native().lockPages(start, end - start));
  }
}

/**
 * Has V8 collect garbage and shrink its heap, then gives the pages that malloc holds free back to the kernel. If V8 was
 * already marking incrementally, this only finishes that collection, and garbage made since it began stays until the next.
 */
export function collectGarbage(): void {
  native().collectGarbage();
}

/**
 * While this is on, closing the TCP socket sends the peer a reset instead of an end of file, also when this process is
 * killed.
 */
export function setResetOnClose(socket: Socket, on: boolean): void {
  const fd = descriptorOf(socket);
  if (fd !== undefined) checked("setsockopt", native().setResetOnClose(fd, on ? 1 : 0));
}
