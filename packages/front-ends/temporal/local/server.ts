// Temporal's development server, for the example and the tests. It keeps its state in memory.
import { once } from "node:events";
import { link, rm } from "node:fs/promises";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import { cached, findProgram, reportOnStderr, runOnHost } from "@guestwire/image";
import { startService } from "./service.ts";

const CONDA_PACKAGE = "temporalio-cli=1.7.0";

export interface Server {
  address: string;
  stop(): Promise<void>;
}

/**
 * The server listens only on loopback. It has no web UI, reads none of the user's settings, and does not check for
 * updates.
 */
export async function startServer(): Promise<Server> {
  const program = await provideTemporal();
  const port = await freePort();
  const flags = [
    ...["--ip", "127.0.0.1", "--port", String(port), "--headless", "--log-level", "error"],
    ...["--disable-config-file", "--disable-config-env", "--env-file", "/dev/null"],
    ...["--dynamic-config-value", "frontend.enableServerVersionCheck=false"],
  ];
  const env = { TEMPORAL_VERSION_CHECK_DISABLED: "true" };
  const { stop } = await startService([program, "server", "start-dev", ...flags], /Server: /, env);
  return { address: `127.0.0.1:${port}`, stop };
}

async function provideTemporal(): Promise<string> {
  const onPath = findProgram("temporal");
  if (onPath) return onPath;
  const build = async (folder: string): Promise<void> => {
    const micromamba = findProgram("micromamba");
    if (!micromamba) {
      throw new Error(
        "Temporal's development server is needed. Put the `temporal` command on PATH (https://docs.temporal.io/cli), " +
          "or install micromamba, and it will be fetched from conda-forge.",
      );
    }
    reportOnStderr(`fetching ${CONDA_PACKAGE} from conda-forge, once`);
    // A private root prefix keeps micromamba from leaving a second copy in the user's home.
    const root = join(folder, "mamba");
    const where = ["--root-prefix", root, "--name", "temporal", "--override-channels", "--channel", "conda-forge"];
    await runOnHost([micromamba, "create", "--yes", "--quiet", ...where, CONDA_PACKAGE], {
      env: { CONDA_PKGS_DIRS: join(root, "pkgs") },
    });
    await link(join(root, "envs/temporal/bin/temporal"), join(folder, "temporal"));
    await rm(root, { recursive: true });
  };
  return join(
    await cached({ kind: "temporal-cli", key: [CONDA_PACKAGE, process.platform, process.arch], build }),
    "temporal",
  );
}

async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}
