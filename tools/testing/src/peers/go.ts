// Provides a Go toolchain that is recent enough for clients/go. Distributions ship older ones, but any Go can download
// a newer toolchain, which is a module on the Go proxy.
import { chmod, cp, readdir, rm } from "node:fs/promises";
import { delimiter, dirname, join } from "node:path";
import { cached, findProgram, reportOnStderr, runOnHost, unpackPackages } from "@guestwire/image";

/** The version to download. An installed Go is used instead if its minor version is at least this one. */
const VERSION = "1.26.8";
const DEBIAN_GO = "golang-1.19-go";

/**
 * Returns the environment variables that select a recent `go` and `gofmt`: the installed ones, or else ones from the
 * cache.
 */
export async function provideGo(): Promise<Record<string, string>> {
  const installed = findProgram("go");
  const version = installed ? String(await runOnHost([installed, "version"])) : "";
  const recent = Number(/ go1\.(\d+)/.exec(version)?.[1]) >= Number(VERSION.split(".")[1]);
  const root =
    installed && recent ? String(await runOnHost([installed, "env", "GOROOT"])).trim() : await fetchGo(installed);
  return { GOROOT: root, PATH: [join(root, "bin"), process.env.PATH].join(delimiter) };
}

function fetchGo(older: string | undefined): Promise<string> {
  const platform = `${process.platform}-${process.arch === "x64" ? "amd64" : process.arch}`;
  const module = `golang.org/toolchain@v0.0.1-go${VERSION}.${platform}`;
  return cached({
    kind: "go",
    key: module,
    async build(folder) {
      const go = older ?? join(await unpackPackages([DEBIAN_GO]), "usr/lib/go-1.19/bin/go");
      reportOnStderr(`downloading Go ${VERSION}`);
      const modules = join(folder, ".modules");
      const env = { GOMODCACHE: modules, GO111MODULE: "on", ...(!older && { GOROOT: dirname(dirname(go)) }) };
      // The go command checks what it gets against the checksum database.
      await runOnHost([go, "mod", "download", "-modcacherw", module], { cwd: folder, env });
      await cp(join(modules, module), folder, { recursive: true });
      await rm(modules, { recursive: true });
      // A module holds no file modes.
      for (const programs of ["bin", `pkg/tool/${platform.replace("-", "_")}`]) {
        for (const name of await readdir(join(folder, programs))) await chmod(join(folder, programs, name), 0o755);
      }
    },
  }).catch((cause: Error) => {
    const advice = `missing Go ${VERSION} or later: put it on PATH (https://go.dev/dl)`;
    throw new Error(`${advice}\nIt could not be fetched into the cache: ${cause.message}`, { cause });
  });
}
