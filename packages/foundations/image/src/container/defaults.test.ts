import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { dir, file, symlink, tar } from "../../test/archives.ts";
import { contents, jobForTest, SMALL_BUNDLE, saved } from "../../test/sources.ts";
import { addAgent } from "./add-agent.ts";
import { addDefaults } from "./defaults.ts";
import { readSource } from "./source.ts";

const ACCOUNTS = [
  file("etc/passwd", "root:x:0:0::/root:\napp:x:1500:1600::/home/app:\n"),
  file("etc/group", "staff:x:50:\n"),
];
const OUR_INIT = "-> /opt/guestwire/bin/guestwire-init";

async function prepare(members, config = {}, wantedInit?) {
  const job = jobForTest();
  const { root } = await readSource(
    saved(tar(...ACCOUNTS, file("bin/sh"), ...members)),
    SMALL_BUNDLE.arch,
    undefined,
    job,
  );
  const init = await addAgent(root, SMALL_BUNDLE, wantedInit);
  await addDefaults(root, config, job);
  const files = await contents(root);
  return { init, files, settings: JSON.parse(files["etc/guestwire/agent.json"]), warnings: job.warnings };
}

test.for([
  ["", { user: "0", env: [] }],
  ["app", { user: "app", env: [] }],
  ["1500", { user: "1500", env: [] }],
  ["app:staff", { user: "app:staff", env: [] }],
  ["4242", { user: "4242:0", env: ["HOME=/"] }],
  ["4242:7", { user: "4242:7", env: ["HOME=/"] }],
])("USER %j has the group and the HOME that Docker gives", async ([User, settings]) => {
  expect((await prepare([], { User })).settings).toEqual(settings);
});

test("a variable that the agent would refuse is left out, and named without its value", async () => {
  const Env = ['A=one\n"two" #3', "HOME=/h", "a.b=secret", "UNSET", "GUESTWIRE_EXECUTION=x"];
  const { settings, warnings } = await prepare([], { Env, User: "9" });
  expect(settings.env).toEqual(Env.slice(0, 2));
  expect(warnings).toEqual([expect.stringContaining('ENV "a.b", "GUESTWIRE_EXECUTION" was left out')]);
});

test("the image's own settings win, and the rest of them stays", async () => {
  const own = { user: "root", workspace: "/own", env: ["A=own"], disable: ["tunnel"] };
  const members = [file("etc/guestwire/agent.json", JSON.stringify(own))];
  const { settings } = await prepare(members, { User: "unknown", WorkingDir: "/app", Env: ["A=1", "B=2"] });
  expect(settings).toEqual({ ...own, env: ["A=1", "B=2", "A=own"] });
});

test("WORKDIR is made, keeps its owner if it has content, and draws a warning if a tmpfs would hide it", async () => {
  const made = await prepare([], { WorkingDir: "srv/app/" });
  expect([made.settings.workspace, made.files["srv/app"]]).toEqual(["/srv/app", "folder"]);
  expect((await prepare([], { WorkingDir: "/workspace" })).settings.keepWorkspaceOwner).toBeUndefined();
  expect((await prepare([file("workspace/x")], { WorkingDir: "/workspace/" })).settings.keepWorkspaceOwner).toBe(true);
  expect((await prepare([file("tmp/b/x")], { WorkingDir: "/tmp/b" })).warnings.join()).toContain("hides the files");
});

test.for([
  [[], { User: "ghost" }, 'its USER names "ghost", which is not in its /etc/passwd'],
  [[], { User: "app:ghosts" }, "not in its /etc/group"],
  [[], { WorkingDir: "/etc/passwd/x" }, '"/etc/passwd" must be a folder'],
  [[file("etc/guestwire/agent.json", "{")], {}, "agent.json is not JSON"],
  [[file("opt/guestwire/mine")], {}, "not a guestwire bundle"],
])("what would not boot is refused: %#", async ([members, config, message]) => {
  await expect(prepare(members, config)).rejects.toThrow(message);
});

const BUSYBOX = [file("bin/busybox"), symlink("sbin/init", "/bin/busybox")];
const SYSTEMD = [symlink("sbin", "usr/sbin"), symlink("usr/sbin/init", "/lib/systemd/systemd")];

test("an init that can start the agent is kept, and is not told that it is in a container", async () => {
  const { init, files } = await prepare([...SYSTEMD, file("lib/systemd/systemd"), file(".dockerenv")]);
  expect([init, files["usr/sbin/init"], files[".dockerenv"]]).toEqual([
    "systemd",
    "-> /lib/systemd/systemd",
    undefined,
  ]);
  expect(files["etc/systemd/system/guestwire-agent.service"]).toContain("ExecStart=");
  expect((await prepare([...BUSYBOX, file("etc/inittab", "::sysinit:/etc/rc")])).init).toBe("busybox");
});

test("any other init is set aside, so that the disk boots with no init=", async () => {
  const alpine = await prepare([...BUSYBOX, file("etc/inittab", "::sysinit:/sbin/openrc sysinit")]);
  expect(alpine.files).toMatchObject({ "sbin/init": OUR_INIT, "sbin/init.original": "-> /bin/busybox" });
  expect((await prepare(SYSTEMD)).files["usr/sbin/init"]).toBe(OUR_INIT);
  expect((await prepare([dir("sbin")])).files["sbin/init"]).toBe(OUR_INIT);
  await expect(prepare([], {}, "systemd")).rejects.toThrow("it has no /sbin/init");
});

test("an earlier bundle is replaced", async () => {
  const { files } = await prepare([
    file("opt/guestwire/guestwire-bundle.json", "old"),
    file("opt/guestwire/lib/old.so"),
  ]);
  expect([files["opt/guestwire/guestwire-bundle.json"], files["opt/guestwire/lib/old.so"]]).toEqual(["{}", undefined]);
});

test("a login shell gets the image's PATH back, once, whatever it holds", async () => {
  const path = "/opt/it's $HOME/*:/bin";
  const { files } = await prepare([dir("etc/profile.d")], { Env: [`PATH=${path}`] });
  const script = files["etc/profile.d/00-guestwire-path.sh"];
  const login = `PATH=/usr/bin\n${script}${script}printf %s "$PATH"`;
  expect(execFileSync("sh", ["-c", login], { encoding: "utf8" })).toBe(`${path}:/usr/bin`);
});
