// Checksum. Small files are read many at a time in one round trip to a worker thread, and larger files piece by piece.
import { createHash } from "node:crypto";
import { constants } from "node:fs";
import {
  AT_FDCWD,
  FileStatus,
  FileStatuses,
  fileCall,
  makeCallsForEach,
  packPaths,
  READ_FLAGS,
  readFiles,
  rowCall,
} from "@guestwire/linux";
import type { ChecksumRequest } from "@guestwire/protocol";
import type { Call } from "../call.ts";
import type { PathAccess } from "../files/path-access.ts";
import { batchFractionFor } from "./batch-fraction.ts";
import { accessInTree, pathsInTree } from "./tree-paths.ts";

const SMALL_BYTES = 32 * 1024;
const FILES_AT_ONCE = 32;
const PIECE_BYTES = 256 * 1024;
const WORK_BYTES = FILES_AT_ONCE * SMALL_BYTES + PIECE_BYTES;
/** A call starts no further file once it has read this much. */
const CALL_BYTES = 64 * 1024 * 1024;
const NO_DIGEST = new Uint8Array();

export async function checksum(
  top: PathAccess,
  request: ChecksumRequest,
  call: Call,
): Promise<{ digests: Uint8Array[] }> {
  const accesses = pathsInTree("files", request.files).map((path) => accessInTree(top, path));
  const digests: Uint8Array[] = [];
  const fraction = batchFractionFor(top.budget, WORK_BYTES);
  const giveBack = top.budget.borrow(WORK_BYTES * fraction, "these checksums");
  try {
    const buffer = Buffer.allocUnsafe(PIECE_BYTES * fraction);
    let readBytes = 0;
    while (digests.length < accesses.length) {
      const files = await regularFiles(top, accesses.slice(digests.length, digests.length + FILES_AT_ONCE * fraction));
      const small = files.filter((file) => file !== undefined).filter(({ size }) => size <= SMALL_BYTES);
      const wanted = small.map(({ access, size }) => ({ path: access.path, maxBytes: size }));
      const contents = await readFiles(wanted, top.credentials);
      for (const file of files) {
        const data = file && contents[small.indexOf(file)]?.data;
        if (data) digests.push(createHash("sha256").update(data).digest());
        else digests.push(file ? await digestInPieces(file, buffer, call) : NO_DIGEST);
        readBytes += file?.size ?? 0;
        if (readBytes >= CALL_BYTES || call.closed) return { digests };
      }
    }
    return { digests };
  } finally {
    giveBack();
  }
}

interface RegularFile {
  access: PathAccess;
  size: number;
  followsLink: boolean;
}

/** Stats the files before any is opened, because opening a device can have side effects. */
async function regularFiles(top: PathAccess, accesses: PathAccess[]): Promise<(RegularFile | undefined)[]> {
  const statuses = new FileStatuses(accesses.length);
  const stat = rowCall.statusAt(AT_FDCWD, packPaths(accesses.map(({ path }) => path)), false, statuses);
  const results = await makeCallsForEach(accesses.length, [stat], top.credentials);
  const topRow = accesses.indexOf(top);
  if (topRow >= 0) results[topRow] = await top.attempt(fileCall.status(AT_FDCWD, top.path, true, statuses.at(topRow)));
  return accesses.map((access, row) => {
    const status = statuses.at(row);
    if (results[row] !== 0 || status.format !== constants.S_IFREG) return undefined;
    return { access, size: Number(status.size), followsLink: access === top };
  });
}

async function digestInPieces({ access, size, followsLink }: RegularFile, buffer: Buffer, call: Call) {
  const flags = READ_FLAGS | (followsLink ? 0 : constants.O_NOFOLLOW);
  const fd = await access.attempt(fileCall.open(AT_FDCWD, access.path, flags));
  if (fd < 0) return NO_DIGEST;
  try {
    const status = new FileStatus();
    const looked = await access.attempt(fileCall.status(fd, "", true, status));
    if (looked < 0 || status.format !== constants.S_IFREG) return NO_DIGEST;
    const hash = createHash("sha256");
    for (let total = 0; total <= size && !call.closed; ) {
      const length = await access.attempt(fileCall.read(fd, buffer));
      if (length < 0) break;
      if (length === 0) return hash.digest();
      hash.update(buffer.subarray(0, length));
      total += length;
    }
    return NO_DIGEST;
  } finally {
    await access.close(fd);
  }
}
