// `files.find` and `files.glob`. Callers may join the results to folders on the host, and the guest is untrusted, so
// each path is checked against the request.
import type { MessageInitShape } from "@bufbuild/protobuf";
import {
  type FileInfo as FileInfoMessage,
  FileService,
  type FindRequestSchema,
  type FoundFile as FoundFileMessage,
  fileTypes,
  GlobError,
  Globs,
} from "@guestwire/protocol";
import type { FindOptions, Found, FoundFile, GuestPath } from "../api/files.ts";
import type { FileOptions } from "../api/options.ts";
import { isInside, pathFields, requireFileInfo, toFileInfo } from "../convert/files.ts";
import { whole } from "../convert/numbers.ts";
import { decodeText } from "../convert/text.ts";
import { brokenReply, invalid, VMError } from "../error.ts";
import type { Channel } from "../wire/channel.ts";
import { entryMemoryLimit, PAGE_SIZE, pagedEntries } from "./listing.ts";

/** Stops a search that never ends. Each empty page means that tens of thousands of entries did not match. */
const MAX_EMPTY_PAGES = 100_000;
/** PATH_MAX, plus room for one name in a directory whose own path is that long. */
const MAX_PATH_BYTES = 4096 + 1024;

type Request = Omit<MessageInitShape<typeof FindRequestSchema>, `$${string}`>;

/** A path that a pattern expands to or, if `errno` is set, a folder that could not be searched. */
export interface Expanded {
  path: string;
  /** The path's bytes as a latin1 string, with one character for each byte. */
  bytes: string;
  file: FileInfoMessage;
  errno: string;
}

export function find(channel: Channel, path: GuestPath, options: FindOptions): Found {
  const { glob, exclude = [], depth, type, pageSize = PAGE_SIZE, user, signal } = options;
  // On the wire, a depth of 0 or an empty list would mean "no filter", which is not what the caller asked for.
  if (depth === 0) throw invalid("depth", "is 0: give 1 for the folder's own entries, or leave it out");
  if (glob?.length === 0) throw invalid("glob", "is empty: give a glob, or leave it out to find everything");
  if (type !== undefined && !fileTypes.all.includes(type))
    throw invalid("type", `is ${JSON.stringify(type)}: give one of ${fileTypes.all.join(", ")}`);
  const request: Request = {
    ...pathFields(path, user),
    globs: [glob ?? []].flat(),
    excludes: [exclude].flat(),
    depth: whole("depth", depth),
    type: fileTypes.value(type),
    pageSize: whole("pageSize", pageSize),
  };
  const iterate = async function* (charge?: ReturnType<typeof entryMemoryLimit>): AsyncGenerator<FoundFile> {
    for await (const { path, pathBytes, file, errno } of search(channel, request, signal)) {
      const hasBytes = pathBytes.length > 0;
      if (!isInside(path) || (hasBytes && !isInside(decodeText(pathBytes))))
        throw brokenReply("it found a path that is not under the folder");
      charge?.(requireFileInfo(file), path.length + pathBytes.length);
      yield { ...toFileInfo(file), path, ...(hasBytes && { pathBytes: pathBytes.slice() }), ...(errno && { errno }) };
    }
  };
  const collect = async (): Promise<FoundFile[]> => {
    const all: FoundFile[] = [];
    for await (const entry of iterate(entryMemoryLimit("use for await"))) all.push(entry);
    return all;
  };
  let list: Promise<FoundFile[]> | undefined;
  const listed = (): Promise<FoundFile[]> => {
    list ??= collect();
    return list;
  };
  return {
    [Symbol.asyncIterator]: () => iterate(),
    [Symbol.toStringTag]: "Found",
    // biome-ignore lint/suspicious/noThenProperty: awaiting a search gives its whole list
    then: (onList, onError) => listed().then(onList, onError),
    catch: (onError) => listed().catch(onError),
    finally: (onEnd) => listed().finally(onEnd),
  };
}

/** Expands a pattern as a shell would. It verifies that the pattern really matches each result that has no `errno`. */
export async function expand(channel: Channel, pattern: string, { user, signal }: FileOptions): Promise<Expanded[]> {
  const globs = compile(pattern);
  const charge = entryMemoryLimit("use find");
  const all: Expanded[] = [];
  const request = { path: pattern, user, expand: true, pageSize: PAGE_SIZE };
  for await (const entry of search(channel, request, signal)) {
    const { errno } = entry;
    const given = entry.pathBytes.length > 0 ? entry.pathBytes : new TextEncoder().encode(entry.path);
    if (given.length === 0 || given.length > MAX_PATH_BYTES || given.includes(0))
      throw brokenReply("it found no proper path");
    const [bytes, path] = [String.fromCharCode(...given), decodeText(given)];
    if (errno === "" && !globs.matches(bytes === "/" ? "" : bytes, true))
      throw brokenReply(`it found ${JSON.stringify(path.slice(0, 300))}, which the pattern does not match`);
    const file = requireFileInfo(entry.file);
    charge(file, 2 * given.length + errno.length);
    all.push({ path, bytes, file, errno });
  }
  return all;
}

function compile(pattern: string): Globs {
  const bytes = Array.from(new TextEncoder().encode(pattern), (byte) => String.fromCharCode(byte)).join("");
  try {
    return Globs.ofPath(bytes, JSON.stringify(pattern.slice(0, 200)));
  } catch (error) {
    if (!(error instanceof GlobError)) throw error;
    throw new VMError("INVALID_ARGUMENT", `the glob ${error.message}`, { field: "path" });
  }
}

function search(channel: Channel, request: Request, signal: AbortSignal | undefined): AsyncGenerator<FoundFileMessage> {
  const page = (pageToken: string) => channel.call(FileService.method.find, { ...request, pageToken }, { signal });
  return pagedEntries(page, "", MAX_EMPTY_PAGES);
}
