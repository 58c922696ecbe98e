// What a serving process inherits from the previous one, and leaves to the next: the shared memory and the listeners.
import { Descriptor } from "@guestwire/linux";
import { SharedMemory } from "../memory/shared-memory.ts";
import type { ReadOnce } from "../settings/read.ts";
import { KEY } from "./descriptors.ts";
import { keeper } from "./keeper.ts";

let memory: SharedMemory | undefined;

/**
 * The shared memory that the keeper holds. If no serving process has got as far as `storeInKeeper` yet, it is a new
 * one.
 */
export function sharedMemory(): SharedMemory {
  if (memory) return memory;
  const keys = [KEY.memory, KEY.stagingRead, KEY.stagingWrite];
  const [memoryFd, read, write] = keys.map((key) => keeper().descriptors.claim(key));
  const held = memoryFd !== undefined && read !== undefined && write !== undefined;
  memory = new SharedMemory(
    held ? { memoryFd, staging: { read: new Descriptor(read), write: new Descriptor(write) } } : undefined,
  );
  return memory;
}

/**
 * Calls `read` only in the first serving process, and gives later ones the stored result. So a settings file that has
 * since been changed or removed cannot prevent a restart.
 */
export const readOnce: ReadOnce = (name, read) => sharedMemory().settings.getOrCreate(`read/${name}`, read);

/** Hands the shared memory and the listeners to the keeper, in one step. Call this before the first call is served. */
export function storeInKeeper(listeners: readonly { fd?: number }[]): void {
  const { descriptors } = keeper();
  const { inherited, files } = sharedMemory();
  if (inherited) return;
  descriptors.hold([
    [KEY.memory, files.memoryFd],
    [KEY.stagingRead, files.staging.read.fd],
    [KEY.stagingWrite, files.staging.write.fd],
    ...listeners.flatMap(({ fd }, index) => (fd === undefined ? [] : [[KEY.listener(index), fd] as const])),
  ]);
}
