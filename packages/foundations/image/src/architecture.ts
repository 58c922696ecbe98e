/** A CPU architecture, named as in Node's `process.arch`. */
export type Architecture = "x64" | "arm64";

/** What Debian, GNU tools and ELF headers call each architecture. */
export const ARCHITECTURES = {
  x64: { debian: "amd64", triplet: "x86_64-linux-gnu", loader: "ld-linux-x86-64.so.2", elfMachine: 62 },
  arm64: { debian: "arm64", triplet: "aarch64-linux-gnu", loader: "ld-linux-aarch64.so.1", elfMachine: 183 },
} as const;

export const ARCHITECTURE_NAMES = Object.keys(ARCHITECTURES) as Architecture[];

export function parseArchitecture(name: string = process.arch): Architecture {
  if (Object.hasOwn(ARCHITECTURES, name)) return name as Architecture;
  throw new Error(`the architecture ${JSON.stringify(name)} is not supported: use ${ARCHITECTURE_NAMES.join(" or ")}`);
}
