// Find: validates the request, walks the tree, and describes the results.
//
// A page token holds the path at which the page ended, which is all that the next page needs. It also holds a cache
// key, under which the names of large directories are kept while memory allows, so that they need not be read again.
import { randomBytes } from "node:crypto";
import { AT_FDCWD, type ByteString, SystemError } from "@guestwire/linux";
import { FileType, type FindRequest, type FoundFile, MAX_DIRECTORY_PAGE } from "@guestwire/protocol";
import { invalid } from "../fault.ts";
import { describeEach, describeUnknown, formatOf, LINK_BYTES, textAndBytes } from "./describe.ts";
import { DirectoryReader } from "./find-directories.ts";
import { type Hit, type Query, Walk } from "./find-walk.ts";
import { compileGlobs, compilePathGlob } from "./glob.ts";
import { DEFAULT_PAGE, ENTRY_BYTES, MAX_LISTING_BYTES, wireBytes } from "./listings.ts";
import type { NameCache } from "./name-cache.ts";
import { FAILED, nameOf, type PathAccess } from "./path-access.ts";

/** Entries are described this many at a time. */
const GROUP = 128;
/** The memory for a result before it is described, not counting its path. */
const HIT_BYTES = 100;
/** A page token: the cache key, a dot, and the position in base64url. */
const TOKEN = /^([0-9a-f]{16})\.([\w-]{0,8192})$/;

interface Page {
  entries: FoundFile[];
  nextPageToken: string;
}

/** Returns one page of results. `root` is the request's directory, or the workspace if the request sets `expand`. */
export async function find(root: PathAccess, request: FindRequest, cache: NameCache): Promise<Page> {
  const query = queryOf(root, request);
  const token = TOKEN.exec(request.pageToken);
  if (request.pageToken !== "" && !token) throw invalid("page_token", "is not from an earlier page");
  const [, key = randomBytes(8).toString("hex"), encoded] = token ?? [];
  const after = encoded === undefined ? undefined : Buffer.from(encoded, "base64url").toString("latin1");
  const pageSize = Math.min(request.pageSize || DEFAULT_PAGE, MAX_DIRECTORY_PAGE);

  const { budget } = root;
  const hits: Hit[] = [];
  let hitBytes = 0;
  const take = (hit: Hit): boolean => {
    hits.push(hit);
    hitBytes += HIT_BYTES + hit.path.length;
    budget.add(HIT_BYTES + hit.path.length);
    return hits.length < pageSize && hitBytes < MAX_LISTING_BYTES && budget.fits(0, "result");
  };
  return root.withMemory(query.excludes.bytes + (query.globs?.bytes ?? 0), async () => {
    try {
      const walk = new Walk(root, query, new DirectoryReader(root, request.expand, cache, key), take);
      const isAtEnd = await walk.run(after);
      const { entries, last } = await describeHits(root, query, hits);
      const position = last ?? (isAtEnd ? undefined : walk.position);
      const next = position === undefined ? "" : `${key}.${Buffer.from(position, "latin1").toString("base64url")}`;
      return { entries, nextPageToken: next };
    } finally {
      budget.add(-hitBytes);
    }
  });
}

function queryOf(root: PathAccess, request: FindRequest): Query {
  const { expand, depth, type } = request;
  const format = formatOf(type);
  if (type !== FileType.UNSPECIFIED && format === undefined) throw invalid("type", `is ${type}, which is no file type`);
  if (expand && (request.globs.length > 0 || depth > 0))
    throw invalid("expand", "excludes globs and depth: put them in the path's own glob");
  const listed = request.globs.length > 0 ? compileGlobs("globs", request.globs) : undefined;
  return {
    globs: expand ? compilePathGlob(nameOf("path", request.path, request.pathBytes)) : listed,
    excludes: compileGlobs("excludes", request.excludes),
    expand,
    depth: depth || Infinity,
    format,
    locate: (path) => (path === "" || path.startsWith("/") ? path || "/" : root.below(path).path),
  };
}

/**
 * Describes the results. If the answer or the budget cannot hold them all, `last` is the path of the last one that was
 * handled.
 */
async function describeHits(
  root: PathAccess,
  query: Query,
  hits: Hit[],
): Promise<{ entries: FoundFile[]; last?: ByteString }> {
  const { budget } = root;
  const entries: FoundFile[] = [];
  let answerBytes = 0;
  try {
    for (let at = 0; at < hits.length; at += GROUP) {
      const group = hits.slice(at, at + GROUP);
      // Any of these entries may be a symbolic link with a target of the maximum length.
      const workBytes = group.length * (ENTRY_BYTES + LINK_BYTES);
      if (at > 0 && !budget.fits(workBytes, "result")) return { entries, last: hits[at - 1]?.path };
      const paths = group.map(({ path }) => query.locate(path));
      const described = await root.withMemory(workBytes, () => describeEach(root, AT_FDCWD, paths));
      for (const [index, hit] of group.entries()) {
        if (answerBytes > MAX_LISTING_BYTES) return { entries, last: hits[at + index - 1]?.path };
        const entry = entryOf(hit, described[index] ?? FAILED.ENOENT, query);
        if (!entry?.file) continue;
        const bytes = wireBytes(entry.file) + Buffer.byteLength(entry.path) + entry.pathBytes.length;
        answerBytes += bytes;
        budget.add(ENTRY_BYTES + bytes);
        entries.push(entry);
      }
    }
    return { entries };
  } finally {
    budget.add(-entries.length * ENTRY_BYTES - answerBytes);
  }
}

/** Undefined for an entry that has gone since it was listed, or that now has a type which was not asked for. */
function entryOf(hit: Hit, described: NonNullable<FoundFile["file"]> | number, query: Query): FoundFile | undefined {
  if (described === FAILED.ENOENT || described === FAILED.ENOTDIR) return undefined;
  const failed = typeof described === "number";
  const failure = hit.failure ?? (failed ? described : undefined);
  const file = failed ? describeUnknown(hit.path.slice(hit.path.lastIndexOf("/") + 1), hit.format) : described;
  if (failure === undefined && query.format !== undefined && formatOf(file.type) !== query.format) return undefined;
  const { text, bytes } = textAndBytes(hit.path || "/");
  const errno = failure === undefined ? "" : new SystemError(failure, "find").code;
  return { $typeName: "guestwire.v1.FoundFile", path: text, pathBytes: bytes, file, errno };
}
