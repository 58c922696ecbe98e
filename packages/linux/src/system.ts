import { checked, native } from "./native.ts";

/** Sends one datagram to a Unix socket, as systemd's notifications need. A leading "@" is the abstract namespace. */
export function sendDatagram(path: string, message: string): void {
  checked(`send to ${path}`, native().sendDatagram(Buffer.from(path.replace(/^@/, "\0")), Buffer.from(message)));
}

export function setClock(epochMs: number): void {
  checked("clock_settime", native().setClock(Math.floor(epochMs / 1000), Math.floor(epochMs % 1000) * 1e6));
}
