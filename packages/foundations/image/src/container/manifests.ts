// Finds the images that an archive or a layout holds. `docker save` lists them in manifest.json, OCI in index.json, and
// Docker 25 and later writes both.
import { createHash } from "node:crypto";
import * as v from "valibot";
import { readSmallFile } from "./content.ts";
import { type Folder, find, quoted, type RawName, shown, toRaw } from "./inodes.ts";

export interface Blob {
  /** Relative to the top of the archive. */
  path: RawName;
  digest?: string;
}

export type RunSettings = NonNullable<v.InferOutput<typeof Config>["config"]>;

export interface ListedImage {
  names: string[];
  /** Such as linux/arm64/v8. */
  platform: string;
  /** The digest of its configuration, which Docker shows as its ID. */
  id: string;
  /** Absent for a platform that the index lists, but that was not saved. */
  saved?: { settings: RunSettings; layers: (Blob & { unpackedDigest: string })[] };
}

interface Store {
  top: Folder;
  /** How many bytes of JSON have been parsed so far. */
  jsonBytes: number;
}

/** Indexes can refer to one another repeatedly, so the total number of references is limited. */
const MAX_MANIFESTS = 4096;
const MAX_NAMES = 4096;
const MAX_JSON_MIB = 64;
/** Docker itself stops at about 125. */
const MAX_LAYERS = 1024;
const NAME_ANNOTATIONS = ["io.containerd.image.name", "org.opencontainers.image.ref.name"];
const INDEX_TYPE = /\.(image\.index\.v1|manifest\.list\.v2)\+json$/;
const MANIFEST_TYPE = /\.(image\.manifest\.v1|distribution\.manifest\.v2)\+json$/;
const CONFIG_TYPE = /\.(image\.config\.v1|container\.image\.v1)\+json$/;

const Digest = v.pipe(v.string(), v.regex(/^sha256:[0-9a-f]{64}$|^sha512:[0-9a-f]{128}$/, "it is not a digest"));
const Platform = v.object({ os: v.string(), architecture: v.string(), variant: v.nullish(v.string()) });
const Descriptor = v.object({
  mediaType: v.optional(v.string(), ""),
  digest: Digest,
  platform: v.nullish(Platform),
  annotations: v.nullish(v.record(v.string(), v.string())),
});
const Index = v.object({ manifests: v.nullish(v.array(Descriptor), []) });
const Manifest = v.object({ config: Descriptor, layers: v.nullish(v.array(Descriptor), []) });
const DockerManifest = v.array(
  v.object({
    Config: v.string(),
    RepoTags: v.nullish(v.array(v.string()), []),
    Layers: v.nullish(v.array(v.string()), []),
  }),
);
const Config = v.object({
  ...Platform.entries,
  config: v.nullish(
    v.object({ Env: v.nullish(v.array(v.string())), User: v.nullish(v.string()), WorkingDir: v.nullish(v.string()) }),
  ),
  rootfs: v.object({ diff_ids: v.nullish(v.array(Digest), []) }),
});

/** Whether the files are saved images, and not a root file system, which may have an unrelated manifest.json. */
export function holdsImages(top: Folder): boolean {
  const has = (name: string): boolean => top.children.has(name);
  if (has("oci-layout")) return true;
  if (["bin", "etc", "usr"].some(has)) return false;
  return has("manifest.json") || has("repositories") || (has("index.json") && has("blobs"));
}

export async function listImages(top: Folder): Promise<ListedImage[]> {
  if (!find(top, "manifest.json") && !find(top, "index.json")) {
    const old = top.children.has("repositories") ? ": if Docker before 1.10 saved it, load and save it again" : "";
    throw new Error(`it has neither a manifest.json nor an index.json${old}`);
  }
  if (top.children.has("version") && !find(top, "index.json")) {
    throw new Error("it is in skopeo's dir: format: copy it to oci: or oci-archive: instead");
  }
  const store = { top, jsonBytes: 0 };
  const images = new Map<string, ListedImage>();
  for (const image of [...(await listDockerImages(store)), ...(await listOciImages(store))]) {
    const known = images.get(image.id) ?? image;
    const names = [...new Set([...known.names, ...image.names])];
    if (names.length > MAX_NAMES) throw new Error(`it gives an image over ${MAX_NAMES} names`);
    images.set(image.id, { ...known, names });
  }
  return [...images.values()];
}

async function listDockerImages(store: Store): Promise<ListedImage[]> {
  if (!find(store.top, "manifest.json")) return [];
  const { value: entries } = await readJson(store, { path: "manifest.json" }, DockerManifest);
  if (entries.length > MAX_MANIFESTS) throw tooMany();
  const images = [];
  for (const { Config: config, RepoTags: names, Layers: layers } of entries) {
    images.push(await readImage(store, names, blobAtPath(config), layers.map(blobAtPath)));
  }
  return images;
}

async function listOciImages(store: Store): Promise<ListedImage[]> {
  if (!find(store.top, "index.json")) return [];
  const images: ListedImage[] = [];
  let count = 0;
  const visitIndex = async (index: Blob, inherited: string[]): Promise<void> => {
    const { manifests } = (await readJson(store, index, Index)).value;
    for (const { mediaType, digest, platform, annotations } of manifests) {
      if (++count > MAX_MANIFESTS) throw tooMany();
      // BuildKit lists its attestations as if they were images, for the platform "unknown".
      if (platform?.os === "unknown" || annotations?.["vnd.docker.reference.type"]) continue;
      const names = [...inherited, ...NAME_ANNOTATIONS.flatMap((key) => annotations?.[key] ?? [])];
      const blob = blobOf({ digest });
      if (INDEX_TYPE.test(mediaType)) {
        await visitIndex(blob, names);
      } else if (platform && !find(store.top, blob.path)) {
        images.push({ names, platform: platformName(platform), id: digest });
      } else if (MANIFEST_TYPE.test(mediaType)) {
        const { config, layers } = (await readJson(store, blob, Manifest)).value;
        // Skip signatures and other artifacts, whose layers are not file systems.
        const isImage = CONFIG_TYPE.test(config.mediaType) && layers.every((layer) => /\btar\b/.test(layer.mediaType));
        if (!isImage) continue;
        if (platform && !find(store.top, blobOf(config).path)) {
          images.push({ names, platform: platformName(platform), id: config.digest });
        } else {
          images.push(await readImage(store, names, blobOf(config), layers.map(blobOf)));
        }
      }
    }
  };
  await visitIndex({ path: "index.json" }, []);
  return images;
}

async function readImage(store: Store, names: string[], configBlob: Blob, blobs: Blob[]): Promise<ListedImage> {
  const { value: config, bytes } = await readJson(store, configBlob, Config);
  const digests = config.rootfs.diff_ids;
  if (digests.length > MAX_LAYERS) throw new Error(`${shown(configBlob.path)} lists over ${MAX_LAYERS} layers`);
  if (digests.length !== blobs.length) {
    throw new Error(`${shown(configBlob.path)} lists ${digests.length} layers, and its manifest ${blobs.length}`);
  }
  const layers = blobs.map((blob, index) => ({ ...blob, unpackedDigest: digests[index] as string }));
  const id = `sha256:${createHash("sha256").update(bytes).digest("hex")}`;
  return { names, platform: platformName(config), id, saved: { settings: config.config ?? {}, layers } };
}

function platformName({ os, architecture, variant }: v.InferOutput<typeof Platform>): string {
  return [os, architecture, variant].filter(Boolean).join("/");
}

function blobOf({ digest }: { digest: string }): Blob {
  return { path: `blobs/${digest.replace(":", "/")}`, digest };
}

/** manifest.json gives no digests, but most of its files are named after their digest. */
function blobAtPath(path: string): Blob {
  const [, asBlob, asConfig] = /^blobs\/sha256\/([0-9a-f]{64})$|^([0-9a-f]{64})\.json$/.exec(path) ?? [];
  const hex = asBlob ?? asConfig;
  return { path: toRaw(path), digest: hex && `sha256:${hex}` };
}

async function readJson<T>(
  store: Store,
  { path, digest }: Blob,
  schema: v.GenericSchema<unknown, T>,
): Promise<{ value: T; bytes: Buffer }> {
  const bytes = await readSmallFile(store.top, path);
  if (!bytes) throw new Error(`${shown(path)} is missing`);
  store.jsonBytes += bytes.length;
  if (store.jsonBytes > MAX_JSON_MIB << 20) throw new Error(`its manifests come to over ${MAX_JSON_MIB} MiB`);
  if (digest) await checkDigest([bytes], digest, shown(path));
  let json: unknown;
  try {
    json = JSON.parse(bytes.toString());
  } catch (cause) {
    throw new Error(`${shown(path)} is not JSON`, { cause });
  }
  const result = v.safeParse(schema, json, { abortEarly: true });
  if (result.success) return { value: result.output, bytes };
  const [issue] = result.issues;
  const place = quoted(v.getDotPath(issue) ?? ".");
  throw new Error(`${shown(path)} is not valid at ${place}: ${issue.message.slice(0, 200)}`);
}

export async function checkDigest(
  chunks: Buffer[] | AsyncIterable<Buffer>,
  wanted: string,
  what: string,
): Promise<void> {
  const [algorithm = ""] = wanted.split(":");
  const hash = createHash(algorithm);
  for await (const chunk of chunks) hash.update(chunk);
  const actual = `${algorithm}:${hash.digest("hex")}`;
  if (actual !== wanted) throw new Error(`${what} is damaged: its digest is ${actual}, and should be ${wanted}`);
}

function tooMany(): Error {
  return new Error(`it lists over ${MAX_MANIFESTS} manifests`);
}
