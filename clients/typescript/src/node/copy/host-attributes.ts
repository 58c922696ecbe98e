// Node has no calls for extended attributes, which on Linux hold a file's ACL, so the addon makes them.
import { type FileCall, fileCall, makeCalls } from "@guestwire/linux";

/** The first would give the guest's content special rights, and the others are hashes of the old content. */
const NOT_FOR_NEW_CONTENT = ["security.capability", "security.ima", "security.evm"];
/** Setting it changes the mode, and may take away the right to set the others. */
const ACL = "system.posix_acl_access";
const EOPNOTSUPP = -95;

/** Gives the open file `to` the extended attributes of `from`, and no others. False if that could not be done. */
export async function copyExtendedAttributes(from: string, to: number): Promise<boolean> {
  try {
    const [wanted, present] = [await namesOf(from), await namesOf(to)];
    // A new file inherits its folder's default ACL, which the old one may not have.
    if (present.includes(ACL) && !wanted.includes(ACL)) await make(fileCall.removeAttribute(to, ACL));
    for (const name of wanted.sort((a, b) => Number(a === ACL) - Number(b === ACL))) {
      const valueIn = (file: string | number) => bytesOf((room) => fileCall.getAttribute(file, name, room));
      const value = await valueIn(from);
      // A user may not set a security label, but the new file often has the right one already.
      if (!present.includes(name) || !value.equals(await valueIn(to)))
        await make(fileCall.setAttribute(to, name, value));
    }
    return true;
  } catch {
    // This is also the answer where there is no addon.
    return false;
  }
}

async function namesOf(file: string | number): Promise<string[]> {
  const list = await bytesOf((room) => fileCall.listAttributes(file, room));
  return list
    .toString("latin1")
    .split("\0")
    .filter((name) => name !== "" && !NOT_FOR_NEW_CONTENT.includes(name));
}

/** Asks for the size, and then for the bytes. A file system that has no attributes gives none. */
async function bytesOf(ask: (room: Uint8Array) => FileCall): Promise<Buffer> {
  const room = Buffer.allocUnsafe(await make(ask(new Uint8Array()), EOPNOTSUPP));
  return room.length === 0 ? room : room.subarray(0, await make(ask(room)));
}

async function make(call: FileCall, harmlessFailure = 0): Promise<number> {
  const [result = 0] = await makeCalls([call], undefined, "stop");
  if (result < 0 && result !== harmlessFailure) throw new Error(`errno ${-result}`);
  return Math.max(0, result);
}
