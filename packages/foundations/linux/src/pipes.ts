import { Descriptor } from "./descriptor.ts";
import { checked, native } from "./native.ts";

export function openPipe(): { read: Descriptor; write: Descriptor } {
  const [read, write] = checked("pipe", native().pipe());
  return { read: new Descriptor(read), write: new Descriptor(write) };
}

export function pipeCapacity(pipe: Descriptor): number {
  return checked("fcntl", native().pipeSize(pipe.fd, 0));
}

/** Returns false if the kernel's limits on pipe sizes refuse the new capacity. */
export function enlargePipe(pipe: Descriptor, bytes: number): boolean {
  return native().pipeSize(pipe.fd, bytes) >= bytes;
}

/**
 * Inspects the read end of a pipe without consuming anything. A named pipe that was opened after its last writer had
 * closed is reported to have a writer for as long as it has unread bytes, because the kernel gives no way to tell.
 */
export function pipeState(fd: number): { unreadBytes: number; hasWriter: boolean } {
  const [unreadBytes, hasWriter] = checked("ioctl", native().pipeState(fd));
  return { unreadBytes, hasWriter: hasWriter === 1 };
}

export function openPty(cols: number, rows: number): { master: Descriptor; slave: Descriptor } {
  const [master, slave] = checked("open /dev/ptmx", native().openPty(cols, rows));
  return { master: new Descriptor(master), slave: new Descriptor(slave) };
}

/** Opens the program's side of a terminal again. */
export function openPtySlave(master: Descriptor): Descriptor {
  return new Descriptor(checked("ioctl", native().openPtySlave(master.fd)));
}

export function resizePty(master: Descriptor, cols: number, rows: number): void {
  checked("ioctl", native().resizePty(master.fd, cols, rows));
}
