// A coding agent's day in a Debian guest that has no network card, from each client in turn, through its driver.
import { randomBytes } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { shellQuote } from "@guestwire/conformance";
import { Driver } from "@guestwire/conformance/driver";
import { startRelay } from "@guestwire/conformance/relay";
import { runOnHost } from "@guestwire/image";
import { DRIVERS } from "@guestwire/testing/drivers";
import { folderForTest } from "@guestwire/testing/scoped";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { PATIENTLY, sh } from "../test/guest.ts";
import { withRoot, writeDebian } from "../test/images.ts";
import { startMirror } from "../test/package-mirror.ts";
import { createVM } from "./index.ts";

const user = "guest";
const timeoutMs = 300_000;
const SERVER = `import greeting, http.server, pathlib

class Page(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"{greeting.TEXT} {pathlib.Path('src/name.txt').read_text()}".encode())

server = http.server.HTTPServer(("127.0.0.1", 8000), Page)
print("serving on port 8000", flush=True)
server.serve_forever()
`;

let vm;
beforeAll(async () => {
  vm = await withRoot(async (image) => {
    await writeDebian(image, ["python3-venv", "git"]);
    return createVM({ image, memoryBytes: 1 << 30 });
  });
});
afterAll(() => vm?.dispose());

async function gitCheckout() {
  const folder = folderForTest();
  const files = {
    ".gitignore": ".env\nvenv/\ndist/\n*.log\n",
    ".env": "SECRET=stays-on-the-host\n",
    "server.py": SERVER,
    "src/name.txt": "world",
    "data.bin": randomBytes(2 << 20),
    ...Object.fromEntries(Array.from({ length: 100 }, (_, n) => [`src/part${n % 10}/file${n}.py`, `N = ${n}\n`])),
  };
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), content);
  }
  const git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com"];
  for (const args of [
    ["init", "--quiet"],
    ["add", "."],
    ["commit", "--quiet", "--message", "First"],
  ])
    await runOnHost([...git, ...args]);
  return folder;
}

test.each(Object.keys(DRIVERS))("a whole day from %s", { timeout: 1_800_000 }, async (language) => {
  expect(await sh(vm, "ls /sys/class/net")).toBe("lo");
  const [checkout, artifacts, app] = [await gitCheckout(), folderForTest(), `/home/guest/${language}`];
  await using mirror = await startMirror(folderForTest(), `hello from ${language},`);
  const relay = await startRelay(vm.target);
  const ending = new AbortController();
  onTestFinished(() => {
    ending.abort();
    return relay.close();
  });
  const client = new Driver((await DRIVERS[language](folderForTest())).map(shellQuote).join(" "), ending.signal);
  await client.call("connect", { target: relay.target });

  /** Fails unless the connection was cut while the work was under way. */
  const withCut = async (place, work) => {
    const before = relay.faults;
    void relay.at(place, "cut");
    const result = await work();
    expect(relay.faults).toBe(before + 1);
    return result;
  };
  const run = async (line) => {
    const { stdout, stderr, record } = await client.invoke("shell.run", [line], { timeoutMs });
    expect(record.exit, `${line}\n${Buffer.from(stderr.head, "base64")}`).toEqual({ code: 0 });
    return Buffer.from(stdout.head, "base64").toString();
  };
  const sync = () => client.invoke("files.sync", [checkout, app], { user, delete: true });
  const page = async () => {
    await using forward = await vm.forward(8000);
    return await (await fetch(forward.url)).text();
  };

  // The checkout arrives whole, as the user's own, and without what git ignores.
  await withCut({ direction: "up", bytes: 1 << 20 }, sync);
  await client.open("shell", "vm.session", [], { user });
  await run(`cd ${app}`);
  expect(await run("id -un; git fsck --full; git status --porcelain --ignored; find . ! -user guest")).toBe("guest\n");

  // A line runs once though its answer is lost, and the mirror is still there after that cut.
  await client.open("mirror", "vm.reverse", [], { guestPort: 3141, hostPort: mirror.port });
  const create = "echo once >> runs.log; python3 -m venv venv && . venv/bin/activate && echo $((6 * 7))-is-ready";
  expect(await withCut({ direction: "down", text: "42-is-ready" }, () => run(create))).toBe("42-is-ready\n");
  await run("pip install --quiet --disable-pip-version-check --index-url http://localhost:3141/simple greeting");
  expect(mirror.downloads).toBe(1);
  expect(await run("cat runs.log; command -v python; type -t deactivate")).toBe(
    `once\n${app}/venv/bin/python\nfunction\n`,
  );

  // Each day's server has the same name, which the day before has freed.
  await client.open("web", "shell.spawn", ["python server.py"], { name: "web" });
  await withCut({ direction: "up", text: "WaitUntilReady" }, () =>
    client.invoke("web.waitForPort", [8000], { timeoutMs }),
  );
  expect(await client.invoke("web.waitForOutput", [{ pattern: "port \\d+" }], { timeoutMs })).toBe(
    "serving on port 8000",
  );
  expect(await page()).toBe(`hello from ${language}, world`);

  // An edit in the guest shows in the watch, and so does one on the host, of which only that file travels.
  await client.open("watch", "files.watch", [app], { recursive: true, exclude: [".git", "venv"], user });
  const seen = async (path) => {
    for (;;) {
      const event = await client.next("watch");
      expect(event.type).not.toBe("overflow");
      if (event.path === path) return event.type;
    }
  };
  relay.cut();
  await client.invoke("files.edit", [`${app}/src/name.txt`], { old: "world", new: "guest", user });
  expect(await seen("src/name.txt")).toBe("modified");
  expect(await page()).toBe(`hello from ${language}, guest`);
  // This takes the edit back, and git's index too, which `git status` has rewritten in the guest.
  await sync();
  writeFileSync(join(checkout, "src/part3/file13.py"), "N = 31\n");
  relay.cut();
  expect(await sync()).toMatchObject({ sent: ["src/part3/file13.py"], deleted: [], bytes: 7 });
  expect(await seen("src/part3/file13.py")).toBe("modified");
  expect(await run("git status --porcelain; ls -d venv runs.log")).toBe(" M src/part3/file13.py\nruns.log\nvenv\n");

  await run("mkdir dist && cp data.bin dist/app-1.0.whl && echo docs > dist/docs-1.0.whl && : > dist/app.tar.gz");
  const fetchWheels = () => client.invoke("files.copyOut", [`${app}/dist/*.whl`, artifacts], { glob: true, user });
  await withCut({ direction: "down", bytes: 1 << 20 }, fetchWheels);
  expect(readdirSync(artifacts)).toEqual(["app-1.0.whl", "docs-1.0.whl"]);
  expect(readFileSync(join(artifacts, "app-1.0.whl")).equals(readFileSync(join(checkout, "data.bin")))).toBe(true);

  // Nothing is left behind: no process, listener, session or watch.
  expect(await client.invoke("executions.cancel", ["web"])).toMatchObject({ status: "cancelled" });
  await client.call("dispose", {});
  const { pid } = (await vm.stats()).agent;
  const leftovers = `find /proc -maxdepth 1 -user guest; find /dev/shm -user guest; grep ' 0A ' /proc/net/tcp*; grep -hs '^inotify' /proc/${pid}/fdinfo/*; :`;
  await expect.poll(() => sh(vm, leftovers), PATIENTLY).toBe("");
  expect(await vm.sessions()).toEqual([]);
});
