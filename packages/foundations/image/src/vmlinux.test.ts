import { mkdtemp, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach, beforeEach, expect, test } from "vitest";
import { runOnHost } from "./host-command.ts";
import { provideProgram } from "./provide.ts";
import { writeVmlinux } from "./vmlinux.ts";

const ELF = Buffer.from(`\x7fELF${"kernel".repeat(1000)}`);

let folder: string;
beforeEach(async () => {
  folder = await mkdtemp(join(tmpdir(), "guestwire-test-"));
});
afterEach(() => rm(folder, { recursive: true }));

/** Builds a bzImage: the boot sector, one sector of set-up code, 16 bytes of program, the payload, and more program. */
function bzImage(payload: Buffer): Buffer {
  const head = Buffer.alloc(1024 + 16);
  head.writeUInt8(1, 0x1f1);
  head.write("HdrS", 0x202);
  head.writeUInt32LE(16, 0x248);
  head.writeUInt32LE(payload.length, 0x24c);
  return Buffer.concat([head, payload, Buffer.from("program")]);
}

async function convert(kernel: Buffer): Promise<Buffer> {
  await writeFile(join(folder, "kernel"), kernel);
  await writeVmlinux(join(folder, "kernel"), join(folder, "vmlinux"));
  return readFile(join(folder, "vmlinux"));
}

test.for([
  ["gzip", "gzip", [], 0],
  ["xz", "xz-utils", [], 4],
  ["lz4", "lz4", ["-l"], 4],
  ["zstd", "zstd", [], 4],
] as const)("a bzImage that is compressed with %s gives its ELF file", async ([name, from, flags, sizeBytes]) => {
  const { command } = await provideProgram({ name, package: from });
  await writeFile(join(folder, "kernel"), ELF);
  const compressed = await runOnHost([...command, ...flags, "-c", join(folder, "kernel")]);
  expect(await convert(bzImage(Buffer.concat([compressed, Buffer.alloc(sizeBytes, 7)])))).toEqual(ELF);
  expect((await readdir(folder)).sort()).toEqual(["kernel", "vmlinux"]);
});

test("an ELF file and an arm64 Image are kept as they are", async () => {
  for (const kernel of [ELF, Buffer.from(`${"\0".repeat(0x38)}ARMd`)]) expect(await convert(kernel)).toEqual(kernel);
});

test("any other file is refused, with the cause", async () => {
  await expect(convert(Buffer.from("text"))).rejects.toThrow("is not a Linux kernel");
  await expect(convert(bzImage(Buffer.alloc(100)).subarray(0, -50))).rejects.toThrow("is cut short");
  await expect(convert(bzImage(Buffer.from("BZh9")))).rejects.toThrow("is compressed with none of gzip, xz");
});
