import { afterAll, afterEach, beforeAll, expect } from "vitest";
import { createVM, type QemuVM } from "../src/index.ts";
import { sh } from "./guest.ts";

/**
 * Boots one default guest for all the tests of a file. A test fails if it causes an OOM kill or a restart of the agent.
 */
export function guestWithEnoughMemory(): { vm: QemuVM } {
  const guest = {} as { vm: QemuVM };
  let instanceId: string;
  beforeAll(async () => {
    guest.vm = await createVM();
    ({ instanceId } = guest.vm.info);
  });
  afterAll(() => guest.vm?.dispose());
  afterEach(async () => {
    const { vm } = guest;
    expect(await sh(vm, "grep '^oom_kill ' /proc/vmstat"), vm.consoleTail(30)).toBe("oom_kill 0");
    expect((await vm.refreshInfo()).instanceId).toBe(instanceId);
    expect((await vm.stats()).agent.restarts, vm.consoleTail(30)).toBe(0);
  });
  return guest;
}
