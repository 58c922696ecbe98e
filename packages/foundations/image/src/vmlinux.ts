// An x64 kernel is shipped as a bzImage: a small program with the compressed ELF file inside. Firecracker boots only the
// ELF file. The offsets are those of Documentation/arch/x86/boot.rst in the kernel's source.
import { readFile, rm, writeFile } from "node:fs/promises";
import { runOnHost } from "./host-command.ts";
import type { Progress } from "./progress.ts";
import { provideProgram } from "./provide.ts";

const SETUP_SECTORS_AT = 0x1f1;
const SIGNATURE_AT = 0x202;
const PAYLOAD_OFFSET_AT = 0x248;
const PAYLOAD_LENGTH_AT = 0x24c;
const HEADER_BYTES = 0x250;
const SECTOR_BYTES = 512;

/** The kernel's build appends the uncompressed size, in four bytes, to every format but gzip, which has it already. */
const FORMATS = [
  { magic: "1f8b", name: "gzip", package: "gzip", appendedBytes: 0 },
  { magic: "fd377a585a00", name: "xz", package: "xz-utils", appendedBytes: 4 },
  { magic: "02214c18", name: "lz4", package: "lz4", appendedBytes: 4 },
  { magic: "28b52ffd", name: "zstd", package: "zstd", appendedBytes: 4 },
];

/** Writes a kernel in the form that a hypervisor boots directly. An ELF file, or an arm64 Image, has that form already. */
export async function writeVmlinux(kernel: string, file: string, progress?: Progress): Promise<void> {
  const image = await readFile(kernel);
  if (holds(image, 0, "\x7fELF") || holds(image, 0x38, "ARMd")) return writeFile(file, image);
  if (image.length < HEADER_BYTES || !holds(image, SIGNATURE_AT, "HdrS")) {
    throw new Error(`${kernel} is not a Linux kernel: give a bzImage, an ELF vmlinux or an uncompressed arm64 Image`);
  }
  const start = (image.readUInt8(SETUP_SECTORS_AT) + 1) * SECTOR_BYTES + image.readUInt32LE(PAYLOAD_OFFSET_AT);
  const end = start + image.readUInt32LE(PAYLOAD_LENGTH_AT);
  if (end > image.length) throw new Error(`${kernel} is cut short: it has ${image.length} bytes, and needs ${end}`);
  const format = FORMATS.find(({ magic }) => image.toString("hex", start, start + magic.length / 2) === magic);
  if (!format) throw new Error(`${kernel} is compressed with none of ${FORMATS.map(({ name }) => name).join(", ")}`);

  const { command } = await provideProgram({ name: format.name, package: format.package, progress });
  const compressed = `${file}.compressed`;
  try {
    await writeFile(compressed, image.subarray(start, end - format.appendedBytes));
    await writeFile(file, await runOnHost([...command, "-dc", "--", compressed]));
  } finally {
    await rm(compressed, { force: true });
  }
}

function holds(image: Buffer, offset: number, text: string): boolean {
  return image.toString("latin1", offset, offset + text.length) === text;
}
