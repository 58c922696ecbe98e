import { type FileInfo as FileInfoMessage, fileTypes } from "@guestwire/protocol";
import type { FileAttributes, FileInfo, GuestPath } from "../api/files.ts";
import { brokenReply, invalid } from "../error.ts";
import { whole } from "./numbers.ts";
import { toTime } from "./records.ts";
import { timestamp } from "./system.ts";

export interface PathFields {
  path?: string;
  pathBytes?: Uint8Array;
  user?: string;
}

export function textAndBytes(field: string, name: GuestPath): [text?: string, bytes?: Uint8Array] {
  if (typeof name === "string") return [name];
  if (name instanceof Uint8Array) return [undefined, name];
  throw invalid(field, `is ${String(name)}: give a string or a Uint8Array`);
}

export function pathFields(name: GuestPath, user: string | undefined): PathFields {
  const [path, pathBytes] = textAndBytes("path", name);
  return { path, pathBytes, user };
}

export function attributesRequest({ mode, modifiedAt }: FileAttributes) {
  return { mode: whole("mode", mode, 0o7777), modifiedAt: modifiedAt && timestamp("modifiedAt", modifiedAt) };
}

export function requireFileInfo(from: FileInfoMessage | undefined): FileInfoMessage {
  if (!from) throw brokenReply("its answer does not describe the file");
  return from;
}

export function toFileInfo(message: FileInfoMessage | undefined): FileInfo {
  const from = requireFileInfo(message);
  return {
    name: from.name,
    ...(from.nameBytes.length > 0 && { nameBytes: from.nameBytes.slice() }),
    type: fileTypes.name(from.type) ?? "unknown",
    size: Number(from.size),
    mode: from.mode,
    uid: from.uid,
    gid: from.gid,
    modifiedAt: new Date(toTime(from.modifiedAt) ?? 0),
    ...(from.linkTarget !== "" && { linkTarget: from.linkTarget }),
    ...(from.linkTargetBytes.length > 0 && { linkTargetBytes: from.linkTargetBytes.slice() }),
  };
}

/** Like `toFileInfo`, for an answer that also carries the file's version. */
export function toVersionedFileInfo({ file, version }: { file?: FileInfoMessage; version: string }): FileInfo {
  return { ...toFileInfo(file), ...(version !== "" && { version }) };
}

/** Returns whether a relative path from the guest stays strictly inside the folder that it is joined to. */
export function isInside(path: string): boolean {
  return !path.includes("\0") && path.split("/").every((part) => !["", ".", ".."].includes(part));
}
