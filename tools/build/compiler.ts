const CROSS_COMPILERS: Record<string, string> = { x64: "x86_64-linux-gnu-gcc", arm64: "aarch64-linux-gnu-gcc" };

export const C_FLAGS = ["-std=gnu11", "-O2", "-Wall", "-Wextra", "-Wshadow", "-Werror", "-D_GNU_SOURCE"];

/** Those named on the command line, or else this machine's. */
export function architecturesToBuild(): string[] {
  return process.argv.length > 2 ? process.argv.slice(2) : [process.arch];
}

export function compilerFor(arch: string): string {
  const compiler = arch === process.arch ? (process.env.CC ?? "cc") : CROSS_COMPILERS[arch];
  if (compiler === undefined) throw new Error(`unknown architecture ${arch}: use x64 or arm64`);
  return compiler;
}
