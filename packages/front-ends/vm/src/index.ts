export { createVM, type QemuVM } from "./create-vm.ts";
export type { GuestEnding } from "./machine.ts";
export type { VMOptions } from "./options.ts";
