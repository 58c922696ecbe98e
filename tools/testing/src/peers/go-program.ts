import { basename, join } from "node:path";
import { cached, runOnHost } from "@guestwire/image";
import { provideGo } from "./go.ts";

/** Builds the Go program `path`, at the module version `version`, into the cache. Gives the executable's path. */
export async function installGoProgram(path: string, version: string): Promise<string> {
  const [name, pinned] = [basename(path), `${path}@${version}`];
  const folder = await cached({
    kind: name,
    key: [pinned, process.arch],
    async build(bin) {
      const env = { ...(await provideGo()), GOBIN: bin, CGO_ENABLED: "0" };
      await runOnHost(["go", "install", pinned], { cwd: bin, env });
    },
  });
  return join(folder, name);
}
