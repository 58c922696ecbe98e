import { existsSync } from "node:fs";
import { join } from "node:path";
import { ARCHITECTURES, parseArchitecture } from "./architecture.ts";
import { type Pin, unpackPackages } from "./debian-archive.ts";
import { type Command, findProgram } from "./host-command.ts";
import { type Progress, reportOnStderr } from "./progress.ts";
import { canInstallPackages, installAdvice, installPackages } from "./system-packages.ts";

export interface ProgramRequest {
  /** The program's name, such as `qemu-ga`. */
  name: string;
  /** The Debian package that holds it. */
  package: string;
  /** The Debian release to unpack it from, for a package that stable releases lack. It is then never installed. */
  suite?: string;
  pin?: Pin;
  progress?: Progress;
}

export interface ProvidedProgram {
  command: Command;
  /** Set if the program was unpacked: the folder that stands for `/`, where its data files are. */
  root?: string;
}

/** Finds a program on the host, or else installs it (as root on Debian or Ubuntu), or else unpacks it into the cache. */
export async function provideProgram(request: ProgramRequest): Promise<ProvidedProgram> {
  const { name, suite, progress = reportOnStderr } = request;
  if (!findProgram(name) && suite === undefined && canInstallPackages()) {
    await installPackages([request.package], progress);
  }
  const path = findProgram(name);
  if (path) return { command: [path] };
  return unpackProgram(request).catch((cause: Error) => {
    const advice = suite ? `missing ${name}: put it on PATH` : installAdvice([request.package]);
    throw new Error(`${advice}\nIt could not be unpacked into the cache: ${cause.message}`, { cause });
  });
}

/** Unpacks a program with all its libraries. It runs through their own loader, so the host's libc does not matter. */
export async function unpackProgram(request: ProgramRequest): Promise<Required<ProvidedProgram>> {
  const { name, suite, pin, progress } = request;
  const { triplet, loader } = ARCHITECTURES[parseArchitecture()];
  const root = await unpackPackages([request.package], { suite, pin, dependencies: true, progress });
  const locate = (file: string, folders: string[]): string => {
    const path = folders.map((folder) => join(root, folder, file)).find(existsSync);
    if (!path) throw new Error(`the package ${request.package} holds no ${file}`);
    return path;
  };
  const libraries = [`usr/lib/${triplet}`, `lib/${triplet}`];
  const libraryPath = libraries.map((folder) => join(root, folder)).join(":");
  const program = locate(name, ["usr/bin", "usr/sbin", "bin", "sbin", "usr/libexec"]);
  return { command: [locate(loader, libraries), "--library-path", libraryPath, program], root };
}
