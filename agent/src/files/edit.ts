// Edit. The file is read twice, a piece at a time: first to check that the edit may be made, and then to build the new
// content. The new content is put in place as for a Write, but only if the file has not changed since before the first
// pass. If it has, the edit starts again.
import { constants } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { AT_FDCWD, FileStatus, fileCall, READ_FLAGS } from "@guestwire/linux";
import type { EditRequest } from "@guestwire/protocol";
import { Fault, invalid, quote } from "../fault.ts";
import { toText } from "./byte-strings.ts";
import type { Answer } from "./change-results.ts";
import { readBytes } from "./content.ts";
import { requireRegular } from "./describe.ts";
import { type Destination, findDestination, withDestinationLocks } from "./destination.ts";
import { checkMatches } from "./edit-matches.ts";
import { Occurrences } from "./occurrences.ts";
import type { PathAccess } from "./path-access.ts";
import { StagedFile } from "./staged-file.ts";
import { requireVersion, untilWritesShow, versionMismatch, versionOf } from "./versions.ts";

const MAX_OLD_BYTES = 4 * 1024 * 1024;
const PIECE_BYTES = 64 * 1024;
/** Covers one input piece, one output piece, and the list of parts between them. */
const WORK_BYTES = 8 * PIECE_BYTES;
/**
 * How many times an edit is tried on a file that another program keeps changing, and by how much the longest pause
 * grows with each try.
 */
const MAX_TRIES = 8;
const PAUSE_STEP_MS = 5;
const OPTIONS = { createParents: false, exclusive: false, sync: false };

type Edit = Pick<EditRequest, "old" | "new" | "all" | "ifVersion">;

export function checkEdit({ old }: Edit): void {
  if (old.length === 0) throw invalid("old", "is empty: give the text to replace, or write with append");
  if (old.length > MAX_OLD_BYTES)
    throw invalid("old", `has ${old.length} bytes: give at most ${MAX_OLD_BYTES}, or write the whole file`);
}

export async function edit(access: PathAccess, request: Edit): Promise<Answer> {
  // Unlike a write, an edit needs the file to be there.
  await access.must(fileCall.status(AT_FDCWD, access.path, true, new FileStatus()));
  const destination = await findDestination(access, OPTIONS);
  const heldBytes = WORK_BYTES + request.old.length * Uint32Array.BYTES_PER_ELEMENT;
  const editOnce = (): Promise<Answer> =>
    access.withMemory(heldBytes, () =>
      access.withOpen(fileCall.open(destination.dir, destination.name, READ_FLAGS | constants.O_NOFOLLOW), (fd) =>
        editOpenFile(access, destination, fd, request),
      ),
    );
  try {
    for (let tries = 1; tries <= MAX_TRIES; tries++) {
      try {
        return await withDestinationLocks(access, destination, editOnce);
      } catch (error) {
        if (request.ifVersion || !(error instanceof Fault) || error.facts.field !== "if_version") throw error;
      }
      await setTimeout(Math.random() * tries * PAUSE_STEP_MS);
    }
  } finally {
    await access.close(destination.dir);
  }
  const path = toText(access.path);
  const message = `cannot edit ${quote(path)}: another program changed it during each of ${MAX_TRIES} tries, and the edit was not made`;
  throw new Fault("INTERRUPTED", message, { path });
}

async function editOpenFile(access: PathAccess, destination: Destination, fd: number, request: Edit): Promise<Answer> {
  const status = new FileStatus();
  await access.must(fileCall.status(fd, "", true, status));
  requireRegular(access, status);
  requireVersion(access, status, request.ifVersion);
  await untilWritesShow(status);
  const options = { ...OPTIONS, ifVersion: versionOf(status), sparse: status.allocatedBytes < status.size };
  const file = await StagedFile.createAt(access, options, destination);
  try {
    const old = Buffer.from(request.old.buffer, request.old.byteOffset, request.old.length);
    const occurrences = new Occurrences(old);
    const pieces = (): AsyncIterable<Buffer> => piecesOf(access, fd, Number(status.size));
    const refusal = await checkMatches(pieces(), occurrences, old, request.all);
    if (refusal === undefined)
      return await file.commitOver(status, await rewrite(pieces(), occurrences, request.new, file));
    // If a program was rewriting the file during the pass, the mismatch proves nothing, so the edit is retried.
    await access.must(fileCall.status(fd, "", true, status));
    if (versionOf(status) !== options.ifVersion) throw versionMismatch(access);
    const path = toText(access.path);
    throw new Fault("INVALID_STATE", `cannot edit ${quote(path)}: ${refusal}`, { field: "old", path });
  } finally {
    await file.closeStage();
  }
}

/** Reads the file in pieces. They share one buffer, so each is valid only until the next is requested. */
async function* piecesOf(access: PathAccess, fd: number, size: number): AsyncIterable<Buffer> {
  const buffer = Buffer.allocUnsafe(Math.min(PIECE_BYTES, size));
  for (let at = 0; at < size; at += buffer.length) {
    const piece = await readBytes(access, fd, buffer.subarray(0, size - at), at);
    if (piece.length === 0) return;
    yield piece;
  }
}

/** Writes the new content to `file`, and resolves with how many occurrences it replaced. */
async function rewrite(
  pieces: AsyncIterable<Buffer>,
  occurrences: Occurrences,
  replacement: Uint8Array,
  file: StagedFile,
): Promise<number> {
  const buffer = Buffer.allocUnsafe(PIECE_BYTES);
  let [filled, offset, count] = [0, 0, 0];
  const write = async (data: Uint8Array): Promise<void> => {
    await file.write(data, offset);
    offset += data.length;
  };
  const add = async (parts: Uint8Array[]): Promise<void> => {
    for (const part of parts) {
      if (filled + part.length > buffer.length) {
        await write(buffer.subarray(0, filled));
        filled = 0;
      }
      if (part.length > buffer.length) await write(part);
      else {
        buffer.set(part, filled);
        filled += part.length;
      }
    }
  };
  occurrences.restart();
  for await (const piece of pieces) {
    const { parts, replaced } = occurrences.replaceIn(piece, replacement);
    count += replaced;
    await add(parts);
  }
  await add([occurrences.heldBack]);
  await write(buffer.subarray(0, filled));
  return Math.min(count, 2 ** 32 - 1);
}
