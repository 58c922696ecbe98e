import type { Host } from "../host.ts";

/** Each part is imported at its first use, so a program that only runs commands does not pay to load it. */
export const NODE_HOST: Host = {
  copyIn: async (...args) => (await import("./copy/copy-in.ts")).copyIn(...args),
  copyOut: async (...args) => (await import("./copy/copy-out.ts")).copyOut(...args),
  sync: async (request) => (await import("./sync/sync.ts")).sync(request),
  keepInSync: async (request) => (await import("./sync/keep-in-sync.ts")).syncAtEachChange(request),
  forward: async (...args) => (await import("./forward.ts")).forward(...args),
  reverse: async (...args) => (await import("./reverse.ts")).reverse(...args),
};
