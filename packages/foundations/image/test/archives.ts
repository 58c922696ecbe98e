// Builds test archives: both those that container tools write, and malformed ones.
import { createHash } from "node:crypto";
import { gzipSync } from "node:zlib";
import { encodeHeader, type Header, paddingAfter, TYPES } from "../src/container/tar-header.ts";

/** One entry of a tar archive. Its name and pax values are strings with one character for each byte. */
export type Member = Partial<Header> & { name: string; content?: string | Buffer; pax?: Record<string, string> };
export type Files = Record<string, string | Buffer>;

export const file = (name: string, content: string | Buffer = "", more = {}): Member => ({ name, content, ...more });
export const dir = (name: string, more = {}): Member => ({ name, type: TYPES.folder, mode: 0o755, ...more });
export const symlink = (name: string, target: string): Member => ({ name, type: TYPES.symlink, target });
export const hardLink = (name: string, target: string): Member => ({ name, type: TYPES.hardLink, target });

export function tar(...members: Member[]): Buffer {
  const entry = (header: Partial<Header>, bytes: Buffer): Buffer[] => [
    encodeHeader({ type: TYPES.file, mode: 0o644, size: bytes.length, ...header }),
    bytes,
    Buffer.alloc(paddingAfter(bytes.length)),
  ];
  const blocks = members.flatMap(({ content = "", pax, ...header }) => {
    const records = Object.entries({ path: header.name, ...(header.target && { linkpath: header.target }), ...pax });
    const lines = records.map(([key, value]) => {
      const rest = ` ${key}=${value}\n`;
      return `${rest.length + String(rest.length + String(rest.length).length).length}${rest}`;
    });
    const extended = entry({ type: TYPES.pax, name: "pax" }, Buffer.from(lines.join(""), "latin1"));
    return [...extended, ...entry(header, Buffer.from(content))];
  });
  return Buffer.concat([...blocks, Buffer.alloc(1024)]);
}

export function tarOf(files: Files): Buffer {
  return tar(...Object.entries(files).map(([name, content]) => file(name, content)));
}

export interface Image {
  layers: Buffer[];
  config?: { Env?: string[]; User?: string; WorkingDir?: string };
  /** Such as linux/arm64/v8. The default is the host's. */
  platform?: string;
  name?: string;
  compress?: (layer: Buffer) => Buffer;
}

export const HOST_PLATFORM = process.arch === "x64" ? "linux/amd64" : "linux/arm64";
export const hexDigest = (bytes: string | Buffer): string => createHash("sha256").update(bytes).digest("hex");

function platformOf({ platform = HOST_PLATFORM }: Image) {
  const [os, architecture, variant] = platform.split("/");
  return { os, architecture, variant };
}

export function configOf(image: Image): string {
  const rootfs = { type: "layers", diff_ids: image.layers.map((layer) => `sha256:${hexDigest(layer)}`) };
  return JSON.stringify({ ...platformOf(image), config: image.config, rootfs });
}

/** Returns the files that `docker save` wrote for these images before Docker 25. */
export function dockerFiles(...images: Image[]): Files {
  const files: Files = {};
  const manifest = images.map((image) => {
    const config = `${hexDigest(configOf(image))}.json`;
    files[config] = configOf(image);
    for (const layer of image.layers) files[`${hexDigest(layer)}/layer.tar`] = layer;
    const layers = image.layers.map((layer) => `${hexDigest(layer)}/layer.tar`);
    return { Config: config, RepoTags: image.name ? [image.name] : null, Layers: layers };
  });
  return { ...files, "manifest.json": JSON.stringify(manifest) };
}

/** An OCI layout. Each method stores blobs and returns their descriptor. */
export class Layout {
  readonly files: Files = { "oci-layout": '{"imageLayoutVersion":"1.0.0"}' };

  blob(kind: string, bytes: string | Buffer) {
    this.files[`blobs/sha256/${hexDigest(bytes)}`] = bytes;
    const mediaType = `application/vnd.oci.image.${kind}`;
    return { mediaType, digest: `sha256:${hexDigest(bytes)}`, size: Buffer.byteLength(bytes) };
  }

  image(image: Image) {
    const config = this.blob("config.v1+json", configOf(image));
    const layers = image.layers.map((layer) => this.blob("layer.v1.tar+gzip", (image.compress ?? gzipSync)(layer)));
    const manifest = this.blob("manifest.v1+json", JSON.stringify({ schemaVersion: 2, config, layers }));
    return { ...manifest, platform: platformOf(image), annotations: named(image.name) };
  }

  index(manifests: object[], name?: string) {
    return { ...this.blob("index.v1+json", JSON.stringify({ schemaVersion: 2, manifests })), annotations: named(name) };
  }

  finish(...manifests: object[]): Files {
    return { ...this.files, "index.json": JSON.stringify({ schemaVersion: 2, manifests }) };
  }
}

function named(name?: string) {
  return name === undefined ? undefined : { "org.opencontainers.image.ref.name": name };
}

export function ociFiles(...images: Image[]): Files {
  const layout = new Layout();
  return layout.finish(...images.map((image) => layout.image(image)));
}
