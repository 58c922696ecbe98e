import { existsSync } from "node:fs";
import { findProgram, installPackages, runOnHost } from "@guestwire/image";
import { builtFile } from "@guestwire/linux";

/** Builds the addon and the init that an arm64 bundle needs. */
export async function buildForArm64(): Promise<void> {
  if (process.arch === "arm64") return;
  if (!findProgram("aarch64-linux-gnu-gcc") || !existsSync("/usr/aarch64-linux-gnu/lib/libc.a")) {
    await installPackages(["gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross"]);
  }
  for (const part of ["addon", "init"]) {
    await runOnHost(["npx", "tsx", `tools/build/${part}.ts`, "arm64"], { cwd: builtFile("..") });
  }
}
