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
  /**
   * The Debian release to unpack it from, for a package that stable releases lack. Such a package is never installed.
   */
  suite?: string;
  pin?: Pin;
  progress?: Progress;
}

export interface ProvidedProgram {
  command: Command;
  /** Set if the program was unpacked: the folder that holds its package's files, including its data files. */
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

/** Unpacks a program into the cache, with all its libraries. */
export async function unpackProgram(request: ProgramRequest): Promise<Required<ProvidedProgram>> {
  const { name, suite, pin, progress } = request;
  const root = await unpackPackages([request.package], { suite, pin, dependencies: true, progress });
  return { command: unpackedCommand(root, name), root };
}

/** The command for a program that was unpacked into `root`. It uses the loader there, so the host's libc does not matter. */
export function unpackedCommand(root: string, name: string): Command {
  const { triplet, loader } = ARCHITECTURES[parseArchitecture()];
  const locate = (file: string, folders: string[]): string => {
    const path = folders.map((folder) => join(root, folder, file)).find(existsSync);
    if (!path) throw new Error(`the package in ${root} holds no ${file}`);
    return path;
  };
  const libraries = [`usr/lib/${triplet}`, `lib/${triplet}`];
  const libraryPath = libraries.map((folder) => join(root, folder)).join(":");
  const program = locate(name, ["usr/bin", "usr/sbin", "bin", "sbin", "usr/libexec"]);
  return [locate(loader, libraries), "--library-path", libraryPath, program];
}
