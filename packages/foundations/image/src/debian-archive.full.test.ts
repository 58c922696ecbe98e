// The cache starts empty, and each test has a mirror of its own, which passes requests on to the real one.
import { once } from "node:events";
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, afterEach, expect, onTestFinished, test, vi } from "vitest";
import { unpackPackages } from "./debian-archive.ts";
import { RELEASE_KEY } from "./debian-release-key.ts";
import { debianKeyring, debianMirror } from "./debian-sources.ts";
import { runOnHost } from "./host-command.ts";

const REAL = debianMirror();
const REAL_SECURITY = process.env.GUESTWIRE_DEBIAN_SECURITY_MIRROR || `${REAL}-security`;
const SNAPSHOT = "20261030T120000Z";
const cache = mkdtempSync(join(tmpdir(), "guestwire cache "));
afterAll(() => rmSync(cache, { recursive: true }));
afterEach(() => vi.unstubAllEnvs());

/** Serves each of `routes` from its real address, and makes `/debian` the user's mirror. */
async function useMirror(routes: Record<string, string>, alter = (_path: string, body: Buffer): Buffer => body) {
  const paths: string[] = [];
  const server = createServer(async ({ url: path = "" }, response) => {
    paths.push(path);
    const [prefix, real] = Object.entries(routes).find(([start]) => path.startsWith(`${start}/`)) ?? [];
    if (!prefix) return response.writeHead(404).end();
    const answer = await fetch(real + path.slice(prefix.length));
    response.statusCode = answer.status;
    response.end(alter(path, Buffer.from(await answer.arrayBuffer())));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  vi.stubEnv("GUESTWIRE_CACHE_DIR", cache);
  vi.stubEnv("GUESTWIRE_DEBIAN_MIRROR", `${url}/debian/`);
  vi.stubEnv("GUESTWIRE_DEBIAN_SECURITY_MIRROR", "");
  vi.stubEnv("GUESTWIRE_DEBIAN_SNAPSHOT_MIRROR", "");
  const said: string[] = [];
  return { url, paths, said, progress: (line: string) => void said.push(line) };
}

test("a host with none of Debian's keys fetches from a suite that only newer keys sign", async () => {
  await useMirror({ "/debian": REAL });
  const program = `import { unpackPackages } from ${JSON.stringify(join(import.meta.dirname, "debian-archive.ts"))};
    process.stdout.write(await unpackPackages(["hello"], { suite: "forky" }));`;
  const hideKeys = 'for keys in /usr/share/keyrings /etc/apt/trusted.gpg.d; do mount -t tmpfs none $keys; done; "$@"';
  const node = [process.execPath, "--import", "tsx", "--input-type=module", "--eval", program];
  const root = await runOnHost(["unshare", "--map-root-user", "--mount", "sh", "-ec", hideKeys, "sh", ...node]);
  expect(existsSync(join(root.toString(), "usr/bin/hello"))).toBe(true);
});

test("the built-in key is the one that Debian ships", async () => {
  const shipped = join(await debianKeyring(), `../debian-archive-${RELEASE_KEY.suite}-stable.gpg`);
  expect(readFileSync(shipped)).toEqual(RELEASE_KEY.bytes);
});

test("a list that was altered is refused", async () => {
  const { progress } = await useMirror({ "/debian": REAL }, (path, body) =>
    path.endsWith("forky/InRelease") ? Buffer.from(body.toString().replace("Label: Debian", "Label: Other")) : body,
  );
  await expect(unpackPackages(["sl"], { suite: "forky", progress })).rejects.toThrow(/is not signed/);
});

test("the keyring is taken only from a suite that the built-in key signs, whatever the host trusts", async () => {
  const { progress } = await useMirror({ "/debian/dists/bookworm": `${REAL}/dists/trixie`, "/debian": REAL });
  vi.stubEnv("GUESTWIRE_CACHE_DIR", join(cache, "empty"));
  await expect(debianKeyring(progress)).rejects.toThrow(/is not signed/);
});

test("the kernel comes from the security suite beside the user's mirror", async () => {
  const { paths, progress } = await useMirror({ "/debian": REAL, "/debian-security": REAL_SECURITY });
  // Bullseye has had its last point release, so its security suite will always be ahead.
  const options = { suite: "bullseye", arch: "x64", dependencies: /^linux-image-\d/, progress } as const;
  const root = await unpackPackages(["linux-image-cloud-amd64"], options);
  expect(readdirSync(join(root, "boot"))).toContainEqual(expect.stringMatching(/^vmlinuz-5\.10\./));
  expect(paths.filter((path) => path.includes("linux-image"))).toEqual([expect.stringMatching(/^\/debian-security\//)]);
});

test("a mirror with no security suite serves with a warning, unless one was named", async () => {
  const { url, said, progress } = await useMirror({ "/debian": REAL });
  expect(existsSync(join(await unpackPackages(["hello"], { progress }), "usr/bin/hello"))).toBe(true);
  expect(said).toContainEqual(expect.stringContaining("without security updates"));
  vi.stubEnv("GUESTWIRE_DEBIAN_SECURITY_MIRROR", `${url}/mistyped`);
  await expect(unpackPackages(["sl"], { progress })).rejects.toThrow(/mistyped/);
});

test("a security suite that was altered is refused, and not left out", async () => {
  const alter = (path, body) =>
    /^\/debian-security\/.*InRelease$/.test(path) ? Buffer.from(String(body).replace("Origin:", "Orijin:")) : body;
  const { progress } = await useMirror({ "/debian": REAL, "/debian-security": REAL_SECURITY }, alter);
  await expect(unpackPackages(["sl"], { progress })).rejects.toThrow(/is not signed/);
});

test("a pinned version comes from the suite while it is there, and then from a snapshot", async () => {
  // The mirror serves bookworm as if it were an old snapshot of forky: bookworm has gzip 1.12, and forky a later
  // version.
  const { url, paths, said, progress } = await useMirror({
    "/debian": REAL,
    [`/old/${SNAPSHOT}/dists/forky`]: `${REAL}/dists/bookworm`,
    [`/old/${SNAPSHOT}`]: REAL,
  });
  const fetched = async (suite: string, version: string): Promise<string | undefined> => {
    await unpackPackages(["gzip"], { suite, pin: { version, snapshot: SNAPSHOT }, progress });
    return paths.findLast((path) => path.includes("/gzip_"));
  };
  expect(await fetched("bookworm", "1.12")).toMatch(/^\/debian\/.*gzip_1\.12-/);

  expect(await fetched("forky", "1.11")).toMatch(/^\/debian\//);
  expect(said).toContainEqual(expect.stringContaining("your mirror no longer has gzip 1.11"));

  vi.stubEnv("GUESTWIRE_DEBIAN_SNAPSHOT_MIRROR", `${url}/old`);
  expect(await fetched("forky", "1.12")).toMatch(/^\/old\/.*gzip_1\.12-/);
  await expect(fetched("forky", "1.10")).rejects.toThrow(/neither Debian forky nor its snapshot/);
});

test("backports are preferred to their release", async () => {
  const { paths, progress } = await useMirror({ "/debian": REAL });
  await unpackPackages(["linux-base"], { suite: "trixie-backports", progress });
  expect(paths.findLast((path) => path.includes("/linux-base_"))).toContain("bpo13");
});
