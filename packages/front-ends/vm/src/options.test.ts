import { expect, test } from "vitest";
import { ConsoleTail } from "./console-tail.ts";
import { createVM } from "./index.ts";
import { kernelCommandLine } from "./kernel-command-line.ts";
import { resolveOptions } from "./options.ts";
import { qemuArguments } from "./qemu.ts";

test.for([
  [{ rootfs: "/no/such/image" }, 'rootfs "/no/such/image" does not exist'],
  [{ memory: 2 ** 30 }, "memory is not an option here. The nearest is memoryBytes"],
  [{ agentArgs: "--user dev" }, "agentArgs is of type string: give an array"],
  [{ kernel: "" }, 'kernel "" does not exist'],
  [{ memoryBytes: 512 }, "memory is 512 bytes: give 128 MiB or more"],
  [{ memoryBytes: Number.NaN }, "memory is NaN"],
  [{ cpus: 0.5 }, "cpus is 0.5: use a whole number from 1 to 255"],
  [{ arch: "riscv64" }, "use x64 or arm64"],
  [{ vsock: "host" }, "use user or kernel"],
  [{ accel: "hvf" }, "use kvm or tcg"],
  [{ bootTimeoutMs: 0 }, "bootTimeoutMs is 0"],
  [{ readOnly: true }, "readOnly is about a rootfs"],
  [{ rootfs: ".", node: process.execPath }, "node is for the default guest"],
  [{ image: "/no/such/image" }, 'image "/no/such/image" does not exist'],
  [{ image: "/dev/null" }, "image is neither a file nor a folder"],
  [{ image: ".", rootfs: "." }, "image and rootfs are both given"],
  [{ rootfs: ".", imageName: "app" }, "imageName is about an image"],
  [{ kernelArgs: ['a="b"'] }, "cannot carry"],
  [{ kernelArgs: ["--"] }, "cannot carry"],
  [{ agentArgs: ["--user", "a\nb"] }, "cannot carry"],
  [{ agentArgs: ["user"] }, "not a flag"],
  [{ agentArgs: Array(29).fill("--x") }, "29 words, of 28 at most"],
  [{ kernelArgs: ["x".repeat(2047)] }, "the kernel takes 2047"],
])("%j is refused", async ([options, message]) => {
  await expect(createVM(options)).rejects.toMatchObject({
    code: "INVALID_ARGUMENT",
    message: expect.stringContaining(message),
  });
});

test("a signal that has fired boots nothing", async () => {
  await expect(createVM({ signal: AbortSignal.abort() })).rejects.toMatchObject({ code: "ABORTED" });
});

test("the caller's kernel arguments follow ours, and the agent's follow a separator", () => {
  const settings = resolveOptions({
    rootfs: ".",
    readOnly: true,
    kernelArgs: ["root=/dev/vda1"],
    agentArgs: ["--user", "a b", "à"],
  });
  expect(kernelCommandLine(settings)).toMatch(/ root=\/dev\/vda ro .* root=\/dev\/vda1 -- --user "a b" "à"$/);
});

test("QEMU gets the devices asked for, no network, and a disk that it neither probes nor changes", () => {
  const files = { kernel: "k", initramfs: "i", commandLine: "c" };
  const line = (options, hardware) => qemuArguments(resolveOptions(options), { ...files, ...hardware }).join(" ");
  const user = line({ accel: "tcg" }, { disk: "/a,file=/b", vsock: { socket: "/s" } });
  expect(user).toContain("-nic none");
  expect(user).toContain("file=/a,,file=/b,format=raw,snapshot=on");
  expect(user).not.toContain("vhost-vsock-pci");
  const kernel = line({ accel: "kvm", rootfs: ".", readOnly: true }, { disk: "/a.qcow2", vsock: { cid: 77 } });
  expect(kernel).toContain("-accel kvm -cpu host");
  expect(kernel).toContain("-device vhost-vsock-pci,guest-cid=77");
  expect(kernel).toContain("format=qcow2,readonly=on");
});

test("the console's tail is bounded, and drives no terminal", () => {
  const tail = new ConsoleTail();
  for (let line = 0; line < 100; line++) tail.add("x".repeat(1000));
  tail.add("\r\none\r\n\x1b[31mtwo\x1b[0m\x07\u202e\r\n");
  expect(tail.lastLines().length).toBeLessThanOrEqual(64 * 1024);
  expect(tail.lastLines(2)).toBe("one\ntwo");
});
