// Tests how a command depends on the guest's image, such as its users and the files in /etc. Each agent here has its
// own /etc, in a private mount namespace.
import { execFileSync, spawnSync } from "node:child_process";
import { chmodSync, mkdirSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { connect } from "@guestwire/client";
import { builtFile } from "@guestwire/linux";
import { folderForTest } from "@guestwire/testing/scoped";
import { describe, expect, onTestFinished, test } from "vitest";

const ETC = {
  passwd: `root:x:0:0::/root:/bin/bash
dev:x:1500:1500::/home/dev:/bin/dev-shell
stuck:x:1501:1501::/:/usr/sbin/nologin
`,
  group: "root:x:0:\nvideo:x:44:ada,stuck\n",
  "nsswitch.conf": "passwd: files directory\ngroup: files directory\n",
};

function writeFiles(folder, files) {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content, { mode: 0o755 });
  }
}

async function guest({ etc = {}, flags = "", prepare = (_dir) => {} } = {}) {
  const dir = folderForTest();
  chmodSync(dir, 0o755);
  writeFiles(join(dir, "etc"), { ...ETC, ...etc });
  writeFiles(dir, {
    // This wrapper runs the real getent, and lets it find the test's NSS module.
    "sbin/getent": `#!/bin/sh\nLD_LIBRARY_PATH='${dir}' exec /usr/bin/getent "$@"\n`,
    agent: `#!/bin/sh -e
      cp /etc/ld.so.cache '${dir}/etc'
      mount --bind '${dir}/etc' /etc
      mount --bind '${dir}/sbin' /usr/local/sbin
      exec '${process.execPath}' -- '${builtFile("guestwire-agent.cjs")}' --listen stdio: --workspace '${dir}/work' ${flags}`,
  });
  const source = join(import.meta.dirname, "../../../test/nss-directory.c");
  execFileSync("cc", ["-shared", "-fPIC", "-o", join(dir, "libnss_directory.so.2"), source]);
  prepare(dir);
  const vm = await connect(`command:exec unshare --mount '${dir}/agent'`);
  onTestFinished(() => vm.close());
  const sh = async (line, options?) => {
    const { stdout, stderr } = await vm.execShell(line, { login: false, ...options });
    return Buffer.concat([stdout, stderr]).toString().trim();
  };
  return { vm, sh, dir, workspace: join(dir, "work") };
}

const mayMount = process.getuid() === 0 && spawnSync("unshare", ["--mount", "true"]).status === 0;

describe.runIf(mayMount)("the environment", () => {
  test("a command has a UTF-8 locale, and the variables of its account", async () => {
    const { sh } = await guest();
    expect(await sh("printf é | wc -m")).toBe("1");
    const look = 'echo "$USER $LOGNAME $SHELL"';
    expect(await sh(look)).toBe("root root /bin/bash");
    expect(await sh(look, { user: "dev" })).toBe("dev dev /bin/dev-shell");
    expect(await sh('echo "$USER|$SHELL"', { user: "4242" })).toBe("|/bin/sh");
  });

  test("the image's variables lie under the defaults and the request, and a change shows at once", async () => {
    const environment = 'A="from image"\nB=image\nC=image\nLANG=first\nGUESTWIRE_EXECUTION=forged\n';
    const { vm, sh, dir } = await guest({ etc: { environment, "default/locale": "LANG=POSIX\n" } });
    await vm.setDefaults({ env: { B: "default" } });
    const look = `echo "$A,$B,$C,$LANG,\${GUESTWIRE_EXECUTION#*/}"`;
    expect(await sh(look, { id: "one", env: { C: "request" } })).toBe("from image,default,request,POSIX,one");
    for (const value of ["1", "2"]) {
      writeFiles(dir, { "etc/environment": `A=${value}` });
      expect(await sh("echo $A")).toBe(value);
    }
    writeFiles(dir, { "etc/environment": `A=${"x".repeat(200_000)}` });
    expect(await sh("printenv A || echo unset")).toBe("unset");
  });
});

describe.runIf(mayMount)("name services", () => {
  const IDENTITY = 'echo $(id -u) $(id -G) "$USER $HOME"';

  test("users and groups that only a name service knows are found", async () => {
    const { sh } = await guest();
    for (const user of ["ada", "ADA", "70001"])
      expect(await sh(IDENTITY, { user })).toBe("70001 70001 44 70002 ada /home/ada");
    expect(await sh(IDENTITY, { user: "dev" })).toBe("1500 1500 70002 dev /home/dev");
    expect(await sh("id -g", { user: "root:directory staff" })).toBe("70002");
    for (const user of ["nobody-at-all", "dev:no-group", "+0", " 0", "4294967296", "--help", ":0", "dev:", "dev:+0"])
      await expect(sh("true", { user }), user).rejects.toMatchObject({ detail: { step: "user", errno: "ENOENT" } });
  });

  test("many simultaneous lookups all get their answer", async () => {
    const { sh } = await guest();
    const uids = Array.from({ length: 30 }, (_, index) => String(80_000 + index));
    expect(await Promise.all(uids.map((user) => sh("id -u", { user })))).toEqual(uids);
  });

  test("such a user can be the default, and can use files", async () => {
    const { vm, sh } = await guest({ flags: "--user ada" });
    await vm.files.write("written", "x");
    expect(await sh("touch made; stat -c %u made written")).toBe("70001\n70001");
    await vm.setDefaults({ user: "ADA:directory staff" });
    expect(await sh("id -g")).toBe("70002");
  });

  test("a name service that hangs stalls nothing else, locks no local user out, and is given up on", async () => {
    const { vm, sh } = await guest();
    const slow = sh("true", { user: "slow" }).catch((error) => error);
    const cancelled = sh("true", { user: "slow", id: "cancelled" }).catch((error) => error);
    const local = sh("echo $(id -G) $SHELL", { user: "stuck" });
    await expect.poll(async () => (await vm.executions.get("cancelled")).status).toBe("starting");
    expect((await vm.executions.cancel("cancelled")).status).toBe("cancelled");
    expect(await cancelled).toMatchObject({ code: "ABORTED" });
    expect(await sh("id -u", { user: "ada" })).toBe("70001");
    expect(await slow).toMatchObject({ code: "START_FAILED", detail: { step: "user", errno: "ETIMEDOUT" } });
    expect(await local).toBe("1501 44 /bin/sh");
    await expect.poll(() => sh(`cat /proc/[0-9]*/stat 2> /dev/null | grep -c "(getent) . $PPID "`)).toBe("0");
  });
});

describe.runIf(mayMount)("the workspace", () => {
  test("an empty workspace that belongs to root is given to the default user", async () => {
    const { sh } = await guest({ flags: "--user dev", prepare: (dir) => mkdirSync(join(dir, "work")) });
    expect(await sh("touch x && echo made")).toBe("made");
  });

  test("the workspace's owner follows a change of the default user, but its files keep theirs", async () => {
    const { vm, sh } = await guest();
    await sh("touch by-root");
    for (const user of ["dev", "ada"]) {
      await vm.setDefaults({ user });
      expect(await sh(`touch by-${user}`)).toBe("");
    }
    expect(await sh("stat -c %u by-root by-dev by-ada")).toBe("0\n1500\n70001");
  });

  test.each([
    ["holds files", (dir) => writeFiles(dir, { "work/file": "" })],
    ["is open to all", (dir) => chmodSync(mkdirSync(join(dir, "work"), { recursive: true }), 0o1777)],
    ["is a link", (dir) => symlinkSync(mkdirSync(join(dir, "other"), { recursive: true }), join(dir, "work"))],
  ])("one that the agent did not make keeps its owner if it %s", async (_, prepare) => {
    const { workspace } = await guest({ flags: "--user dev", prepare });
    expect(statSync(workspace).uid).toBe(0);
  });
});
