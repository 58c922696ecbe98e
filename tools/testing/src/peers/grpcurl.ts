import { join } from "node:path";
import { cached, findProgram, runOnHost } from "@guestwire/image";
import { provideGo } from "./go.ts";

const MODULE = "github.com/fullstorydev/grpcurl/cmd/grpcurl@v1.9.3";

/** The path of grpcurl: the one on PATH, or else one built into the cache, as Debian has no package of it. */
export async function provideGrpcurl(): Promise<string> {
  const found = findProgram("grpcurl");
  if (found) return found;
  const folder = await cached({
    kind: "grpcurl",
    key: [MODULE, process.arch],
    async build(bin) {
      const env = { ...(await provideGo()), GOBIN: bin, CGO_ENABLED: "0" };
      await runOnHost(["go", "install", MODULE], { cwd: bin, env });
    },
  });
  return join(folder, "grpcurl");
}
