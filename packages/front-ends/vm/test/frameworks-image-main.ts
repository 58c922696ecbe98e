// Prints the root folder of the Debian image in which the frameworks' own suites run. The Python tests boot it with
// `guestwire vm start --image`, which caches the disk for as long as this folder stays unchanged.
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { cached, DEBIAN_SUITE, runOnHost } from "@guestwire/image";
import { writeDebian } from "./images.ts";

const PACKAGES = ["sudo", "adduser", "procps", "python3", "python-is-python3"];

const image = await cached({
  kind: "frameworks-image",
  key: [DEBIAN_SUITE, process.arch, await readFile(new URL(import.meta.url), "utf8")],
  async build(folder) {
    const root = join(folder, "root");
    await writeDebian(root, PACKAGES);
    // The suites check that permissions hold, so the default user is not root. They also call sudo.
    await writeFile(join(root, "etc/sudoers.d/guest"), "guest ALL=(ALL) NOPASSWD: ALL\n", { mode: 0o440 });
    // sudo complains on stderr of a host name that it cannot resolve.
    await writeFile(join(root, "etc/hostname"), "localhost\n");
    await writeFile(join(root, "etc/hosts"), "127.0.0.1 localhost\n");
    await runOnHost(["chroot", root, "install", "-d", "-o", "guest", "-g", "guest", "/workspace"]);
    await mkdir(join(root, "etc/guestwire"));
    await writeFile(join(root, "etc/guestwire/agent.json"), JSON.stringify({ user: "guest" }));
  },
});
console.log(join(image, "root"));
