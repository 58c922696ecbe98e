export { type Architecture, parseArchitecture } from "./architecture.ts";
export { cached, cacheFolder } from "./cache.ts";
export { DEBIAN_SUITE, debianKeyring, debianMirror, type UnpackOptions, unpackPackages } from "./debian-archive.ts";
export { type Command, findProgram, runOnHost } from "./host-command.ts";
export { type Progress, reportOnStderr } from "./progress.ts";
export { type ProgramRequest, type ProvidedProgram, provideProgram, unpackProgram } from "./provide.ts";
export { canInstallPackages, installAdvice, installPackages } from "./system-packages.ts";
