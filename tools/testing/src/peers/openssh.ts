import { existsSync } from "node:fs";
import { chown, copyFile, mkdir, mkdtemp, readdir, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { type Command, runOnHost, unpackPackages, unpackProgram } from "@guestwire/image";
import { type Daemon, freePort, startDaemon } from "./daemon.ts";

const NOBODY = 65534;
const USER = "peer";

export interface OpenSshOptions {
  /** More lines for the client's configuration, such as `Ciphers aes128-gcm@openssh.com`. */
  clientConfig?: string[];
}

export interface OpenSsh {
  /** `ssh` and its arguments, up to the host. It uses a shared connection that is already open. */
  command: Command;
  /** The same as a shell line, for `--via-shell`. */
  prefix: string;
  /** Such as "OpenSSH 9.2p1". */
  name: string;
  /** The pid of the listening sshd. */
  pid: number;
  stop(): Promise<void>;
}

/**
 * Starts Debian's sshd on loopback, for one user with a fresh key, /bin/sh and an empty home. Nothing on this machine
 * is changed: the user exists only in nss_wrapper's files, and sshd does not run as root, for which it would need an
 * account and /run/sshd.
 */
export async function startOpenSsh(options: OpenSshOptions = {}): Promise<OpenSsh> {
  const tool = async (name: string) => (await unpackProgram({ name, package: "openssh-server" })).command;
  const [sshd, ssh, keygen] = [await tool("sshd"), await tool("ssh"), await tool("ssh-keygen")];
  const dir = await mkdtemp(join(tmpdir(), "guestwire-sshd-"));
  const daemons: Daemon[] = [];
  const stop = async (): Promise<void> => {
    for (const daemon of daemons.toReversed()) await daemon.stop();
    await rm(dir, { recursive: true, force: true });
  };
  try {
    const isRoot = process.getuid?.() === 0;
    const ids = isRoot ? { uid: NOBODY, gid: NOBODY } : { uid: process.getuid?.(), gid: process.getgid?.() };
    for (const key of ["host", "user"]) await runOnHost([...keygen, "-qN", "", "-t", "ed25519", "-f", join(dir, key)]);
    const server = await copyWithLibraries(sshd, dir);
    await writeSettings(dir, await freePort(), `${ids.uid}:${ids.gid}`, options);
    if (isRoot) for (const name of [".", "home", "host"]) await chown(join(dir, name), NOBODY, NOBODY);

    const env = { NSS_WRAPPER_PASSWD: join(dir, "passwd"), NSS_WRAPPER_GROUP: join(dir, "group") };
    // -r keeps sshd from re-executing itself for each connection, which would bypass the loader that it was started
    // with.
    const serve: Command = [...server, "-D", "-e", "-r", "-f", join(dir, "sshd_config")];
    const listener = await startDaemon(serve, { ...ids, env, cwd: dir }, (log) => log.includes("Server listening"));
    daemons.push(listener);
    const client: Command = [...ssh, "-F", join(dir, "ssh_config")];
    daemons.push(await startDaemon([...client, "-M", "-N", USER], {}, () => existsSync(join(dir, "control"))));

    const command: Command = [...client, USER];
    const version = String(await runOnHost(["/bin/sh", "-c", '"$@" -V 2>&1', "sh", ...ssh]));
    const prefix = command.map((word) => `'${word.replaceAll("'", `'\\''`)}'`).join(" ");
    return { command, prefix, name: version.replace(/^OpenSSH_(\S+).*/s, "OpenSSH $1"), pid: listener.pid, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

/** The cache is private to its owner, so a server that runs as another user needs a copy. */
async function copyWithLibraries([loader, ...args]: Command, dir: string): Promise<Command> {
  const program = args.at(-1) as string;
  const wrapperRoot = await unpackPackages(["libnss-wrapper"]);
  const wrapper = (await readdir(wrapperRoot, { recursive: true })).find((path) => path.endsWith("/libnss_wrapper.so"));
  if (!wrapper) throw new Error("the package libnss-wrapper holds no libnss_wrapper.so");
  const libraries = String(await runOnHost([loader, "--list", ...args])).match(/(?<==> )\/.*(?= \(0x)/g) ?? [];
  const lib = join(dir, "lib");
  await mkdir(lib);
  const copy = (path: string): string => join(lib, basename(path));
  for (const path of [loader, program, join(wrapperRoot, wrapper), ...libraries]) await copyFile(path, copy(path));
  return [copy(loader), "--library-path", lib, "--preload", copy(wrapper), copy(program)];
}

async function writeSettings(dir: string, port: number, ids: string, options: OpenSshOptions): Promise<void> {
  const path = (name: string): string => `"${join(dir, name)}"`;
  const files = {
    passwd: [`${USER}:x:${ids}::${join(dir, "home")}:/bin/sh`],
    group: [`${USER}:x:${ids.split(":")[1]}:`],
    sshd_config: [
      `ListenAddress 127.0.0.1:${port}`,
      `HostKey ${path("host")}`,
      `AuthorizedKeysFile ${path("user.pub")}`,
      "AuthenticationMethods publickey",
      "PidFile none",
      "StrictModes no",
      "MaxSessions 2000",
    ],
    ssh_config: [
      ...(options.clientConfig ?? []),
      "HostName 127.0.0.1",
      `Port ${port}`,
      `User ${USER}`,
      `IdentityFile ${path("user")}`,
      "IdentitiesOnly yes",
      "IdentityAgent none",
      `UserKnownHostsFile ${path("known_hosts")}`,
      "StrictHostKeyChecking accept-new",
      `ControlPath ${path("control")}`,
      "BatchMode yes",
      "LogLevel ERROR",
    ],
  };
  await mkdir(join(dir, "home"));
  for (const [name, lines] of Object.entries(files)) await writeFile(join(dir, name), `${lines.join("\n")}\n`);
}
