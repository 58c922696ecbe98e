import { fileURLToPath } from "node:url";
import { configDefaults, defineConfig } from "vitest/config";

// A file's name picks its tier: `*.guest.test.ts` boots a VM, `*.full.test.ts` is slow, and the rest is quick.
const tiers = { guest: "**/*.guest.test.ts", full: "**/*.full.test.ts" };

export default defineConfig(({ mode }) => {
  const tier = mode === "guest" || mode === "full" ? tiers[mode] : undefined;
  return {
    test: {
      include: [tier ?? "**/*.test.ts"],
      exclude: [...configDefaults.exclude, ...(tier ? [] : Object.values(tiers))],
      setupFiles: [fileURLToPath(new URL("tools/testing/src/confinement/vitest-setup.ts", import.meta.url))],
      // These only end a hang: no test asserts a time.
      testTimeout: tier ? 600_000 : 120_000,
      hookTimeout: tier ? 900_000 : 120_000,
      expect: { poll: { timeout: 30_000, interval: 20 } },
      fileParallelism: !tier,
    },
  };
});
