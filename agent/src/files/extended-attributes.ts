// Extended attributes hold a file's ACL, its capabilities and its security label, beside whatever programs put there.
import { type ByteString, type FileCall, fileCall, makeCalls } from "@guestwire/linux";
import { FAILED, type Place } from "./place.ts";

/** The kernel's own hashes of a file's content, which would be false of another. */
const ABOUT_CONTENT = ["security.ima", "security.evm"];
/** Setting it changes the mode, and may take away the right to set the others. */
const ACL = "system.posix_acl_access";
const NO_ROOM = new Uint8Array();
/** The largest value that an attribute can have. */
const VALUE_BYTES = 64 * 1024;

type File = number | ByteString;

/** Gives `to` the extended attributes of `from`, and no others. False if any of them could not be given. */
export async function copyExtendedAttributes(place: Place, from: File, to: number): Promise<boolean> {
  // The agent looks with its own rights, since the kernel hides some names from other users.
  const sizes = await makeCalls(
    [fileCall.listAttributes(from, NO_ROOM), fileCall.listAttributes(to, NO_ROOM)],
    undefined,
    "go on",
  );
  if (sizes.every((size) => size === 0 || size === FAILED.EOPNOTSUPP)) return true;
  // A refusal here would waste a whole upload, so the memory is charged without asking. It is little, and held briefly.
  const heldBytes = VALUE_BYTES + sizes.reduce((sum, size) => sum + Math.max(0, size), 0);
  const copy = async (): Promise<boolean> => {
    const [wanted, present] = [await namesOf(place, from), await namesOf(place, to)];
    if (!wanted || !present) return false;
    let whole = true;
    // A new file inherits its directory's default ACL, which the old one may not have.
    for (const name of present.filter((name) => !wanted.includes(name) && !name.startsWith("security.")))
      if ((await place.attempt(fileCall.removeAttribute(to, name))) < 0) whole = false;
    for (const name of wanted.sort((a, b) => Number(a === ACL) - Number(b === ACL)))
      if (!(await copyOne(place, name, from, to))) whole = false;
    return whole;
  };
  place.budget.add(heldBytes);
  return copy().finally(() => place.budget.add(-heldBytes));
}

export async function hasAcl(place: Place, fd: number): Promise<boolean> {
  return (await place.attempt(fileCall.getAttribute(fd, ACL, NO_ROOM))) > 0;
}

async function copyOne(place: Place, name: ByteString, from: File, to: number): Promise<boolean> {
  const valueIn = (file: File) => fetch((room) => place.attempt(fileCall.getAttribute(file, name, room)));
  const value = await valueIn(from);
  if (!value) return false;
  if ((await place.attempt(fileCall.setAttribute(to, name, value))) === 0) return true;
  // A user may not set a security label, but the new file often has the right one already.
  return (await valueIn(to))?.equals(value) ?? false;
}

async function namesOf(place: Place, file: File): Promise<ByteString[] | undefined> {
  const asAgent = async (call: FileCall): Promise<number> => (await makeCalls([call], undefined, "stop"))[0] ?? 0;
  const list = await fetch(async (room) => {
    const call = fileCall.listAttributes(file, room);
    const length = await asAgent(call);
    // NFS and FUSE may refuse root what they allow a user.
    return length === FAILED.EOPNOTSUPP ? 0 : length === FAILED.EACCES ? place.attempt(call) : length;
  });
  return list
    ?.toString("latin1")
    .split("\0")
    .filter((name) => name !== "" && !ABOUT_CONTENT.includes(name));
}

/** Asks for the size, and then for the bytes. */
async function fetch(ask: (room: Uint8Array) => Promise<number>): Promise<Buffer | undefined> {
  const size = await ask(NO_ROOM);
  if (size < 0) return undefined;
  const room = Buffer.allocUnsafe(size);
  const length = size === 0 ? 0 : await ask(room);
  return length < 0 ? undefined : room.subarray(0, length);
}
