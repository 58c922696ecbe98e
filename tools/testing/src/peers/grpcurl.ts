import { join } from "node:path";
import { cached, findProgram, runOnHost } from "@guestwire/image";

const MODULE = "github.com/fullstorydev/grpcurl/cmd/grpcurl@v1.9.3";

/** The path of grpcurl: the one on PATH, or else one built into the cache, as Debian has no package of it. */
export async function provideGrpcurl(): Promise<string> {
  const found = findProgram("grpcurl");
  if (found) return found;
  const folder = await cached({
    kind: "grpcurl",
    key: [MODULE, process.arch],
    async build(bin) {
      const go = findProgram("go");
      if (!go) throw new Error("missing grpcurl: put it on PATH, or install Go so that it can be built");
      await runOnHost([go, "install", MODULE], { cwd: bin, env: { GOBIN: bin, CGO_ENABLED: "0" } });
    },
  });
  return join(folder, "grpcurl");
}
