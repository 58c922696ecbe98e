// The paths that a request of SyncService names inside its tree.

import type { ByteString } from "@guestwire/linux";
import { MAX_SYNC_PATHS } from "@guestwire/protocol";
import { invalid, quote } from "../fault.ts";
import { MAX_PATH_BYTES } from "../field-checks.ts";
import { toText } from "../files/byte-strings.ts";
import type { PathAccess } from "../files/path-access.ts";

const IMPROPER = /^[^/]|\/\.{0,2}(\/|$)|\0/;

export function pathsInTree(field: string, list: Uint8Array[]): ByteString[] {
  if (list.length === 0 || list.length > MAX_SYNC_PATHS)
    throw invalid(field, `has ${list.length} paths: give 1 to ${MAX_SYNC_PATHS}`);
  return list.map((bytes) => {
    if (bytes.length > MAX_PATH_BYTES)
      throw invalid(field, `has a path of ${bytes.length} bytes: give at most ${MAX_PATH_BYTES}`);
    const path = Buffer.from(bytes).toString("latin1");
    if (IMPROPER.test(path)) throw invalid(field, `has ${quote(toText(path))}: give "" or a path such as "/a/b"`);
    return path;
  });
}

export function accessInTree(top: PathAccess, path: ByteString): PathAccess {
  return path === "" ? top : top.below(path.slice(1));
}
