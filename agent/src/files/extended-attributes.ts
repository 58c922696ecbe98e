// Copies extended attributes, which hold a file's ACL, its capabilities and its security label, as well as programs'
// own data.
import { type ByteString, type FileCall, fileCall, makeCalls } from "@guestwire/linux";
import { FAILED, type PathAccess } from "./path-access.ts";

/** The kernel's hashes of a file's content, which would be wrong for a different content. */
const ABOUT_CONTENT = ["security.ima", "security.evm"];
/** The ACL is set last, because setting it changes the mode, and may remove the right to set the other attributes. */
const ACL = "system.posix_acl_access";
const EMPTY_BUFFER = new Uint8Array();
/** The largest value that an attribute can have. */
const VALUE_BYTES = 64 * 1024;

type File = number | ByteString;

/**
 * Makes the extended attributes of `to` equal to those of `from`. Resolves with false if any of them could not be
 * copied.
 */
export async function copyExtendedAttributes(access: PathAccess, from: File, to: number): Promise<boolean> {
  // The names are listed with the agent's own rights, because the kernel hides some of them from other users.
  const sizes = await makeCalls(
    [fileCall.listAttributes(from, EMPTY_BUFFER), fileCall.listAttributes(to, EMPTY_BUFFER)],
    undefined,
    "go on",
  );
  if (sizes.every((size) => size === 0 || size === FAILED.EOPNOTSUPP)) return true;
  // The memory is charged without asking the budget, because a refusal here would waste a whole upload. The amount is
  // small and is held briefly.
  const heldBytes = VALUE_BYTES + sizes.reduce((sum, size) => sum + Math.max(0, size), 0);
  const copy = async (): Promise<boolean> => {
    const [wanted, present] = [await namesOf(access, from), await namesOf(access, to)];
    if (!wanted || !present) return false;
    let whole = true;
    // A new file inherits its directory's default ACL. Such attributes are removed if the old file does not have them.
    for (const name of present.filter((name) => !wanted.includes(name) && !name.startsWith("security.")))
      if ((await access.attempt(fileCall.removeAttribute(to, name))) < 0) whole = false;
    for (const name of wanted.sort((a, b) => Number(a === ACL) - Number(b === ACL)))
      if (!(await copyOne(access, name, from, to))) whole = false;
    return whole;
  };
  access.budget.add(heldBytes);
  return copy().finally(() => access.budget.add(-heldBytes));
}

export async function hasAcl(access: PathAccess, fd: number): Promise<boolean> {
  return (await access.attempt(fileCall.getAttribute(fd, ACL, EMPTY_BUFFER))) > 0;
}

async function copyOne(access: PathAccess, name: ByteString, from: File, to: number): Promise<boolean> {
  const valueIn = (file: File) => fetch((buffer) => access.attempt(fileCall.getAttribute(file, name, buffer)));
  const value = await valueIn(from);
  if (!value) return false;
  if ((await access.attempt(fileCall.setAttribute(to, name, value))) === 0) return true;
  // An ordinary user cannot set a security label, but the new file often has the right label already.
  return (await valueIn(to))?.equals(value) ?? false;
}

async function namesOf(access: PathAccess, file: File): Promise<ByteString[] | undefined> {
  const asAgent = async (call: FileCall): Promise<number> => (await makeCalls([call], undefined, "stop"))[0] ?? 0;
  const list = await fetch(async (buffer) => {
    const call = fileCall.listAttributes(file, buffer);
    const length = await asAgent(call);
    // NFS and FUSE may deny root an access that they allow a user, so EACCES is retried with the user's rights.
    return length === FAILED.EOPNOTSUPP ? 0 : length === FAILED.EACCES ? access.attempt(call) : length;
  });
  return list
    ?.toString("latin1")
    .split("\0")
    .filter((name) => name !== "" && !ABOUT_CONTENT.includes(name));
}

/** Calls `ask` twice: with an empty buffer to learn the size, and then for the bytes. */
async function fetch(ask: (buffer: Uint8Array) => Promise<number>): Promise<Buffer | undefined> {
  const size = await ask(EMPTY_BUFFER);
  if (size < 0) return undefined;
  const buffer = Buffer.allocUnsafe(size);
  const length = size === 0 ? 0 : await ask(buffer);
  return length < 0 ? undefined : buffer.subarray(0, length);
}
