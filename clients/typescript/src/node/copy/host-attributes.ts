// Copies a host file's extended attributes, which on Linux include its ACL. Node cannot, so this uses the addon.
import { type FileCall, fileCall, makeCalls } from "@guestwire/linux";

/** Never copied: the first would give the guest's content privileges, and the others are hashes of the old content. */
const NOT_FOR_NEW_CONTENT = ["security.capability", "security.ima", "security.evm"];
/** The ACL is set last, because setting it changes the mode, which may remove the permission to set the others. */
const ACL = "system.posix_acl_access";
const EOPNOTSUPP = -95;

/** Copies the extended attributes of `from` to the open file `to`. Returns false if that was not possible. */
export async function copyExtendedAttributes(from: string, to: number): Promise<boolean> {
  try {
    const [wanted, present] = [await namesOf(from), await namesOf(to)];
    // A new file inherits its folder's default ACL, which the old one may not have.
    if (present.includes(ACL) && !wanted.includes(ACL)) await make(fileCall.removeAttribute(to, ACL));
    for (const name of wanted.sort((a, b) => Number(a === ACL) - Number(b === ACL))) {
      const valueIn = (file: string | number) => bytesOf((buffer) => fileCall.getAttribute(file, name, buffer));
      const value = await valueIn(from);
      // A user may not be allowed to set a security label, so skip an attribute that already has the right value.
      if (!present.includes(name) || !value.equals(await valueIn(to)))
        await make(fileCall.setAttribute(to, name, value));
    }
    return true;
  } catch {
    // This also covers a platform without the addon.
    return false;
  }
}

async function namesOf(file: string | number): Promise<string[]> {
  const list = await bytesOf((buffer) => fileCall.listAttributes(file, buffer));
  return list
    .toString("latin1")
    .split("\0")
    .filter((name) => name !== "" && !NOT_FOR_NEW_CONTENT.includes(name));
}

/** Calls once for the size and again for the bytes. The result is empty on a file system without attributes. */
async function bytesOf(ask: (buffer: Uint8Array) => FileCall): Promise<Buffer> {
  const buffer = Buffer.allocUnsafe(await make(ask(new Uint8Array()), EOPNOTSUPP));
  return buffer.length === 0 ? buffer : buffer.subarray(0, await make(ask(buffer)));
}

async function make(call: FileCall, harmlessFailure = 0): Promise<number> {
  const [result = 0] = await makeCalls([call], undefined, "stop");
  if (result < 0 && result !== harmlessFailure) throw new Error(`errno ${-result}`);
  return Math.max(0, result);
}
