import type { Tampering } from "./proxy.ts";
import type { Replacements } from "./replacing.ts";

/** One way in which command runners are known to go wrong, as a proxy over a sound backend. */
export interface Fault extends Tampering {
  /** Completes "a backend that ...". */
  name: string;
  /** The case that must fail for it. */
  caughtBy: string;
}

/** Builds a fault that replaces some methods. */
export function faultOf(name: string, caughtBy: string, methods: Replacements): Fault {
  return { name, caughtBy, methods };
}
