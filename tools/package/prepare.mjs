// npm runs this before it packs or publishes, when it installs guestwire from git, and at every install in a checkout.

import { resolve } from "node:path";
import { setUp } from "../setup/set-up.mjs";
import { nxCommand, ROOT, step } from "../setup/step.mjs";
import { missingPackages } from "../setup/system-packages.mjs";

const { npm_command: command = "", INIT_CWD: directory = "" } = process.env;
const publishing = command === "pack" || command === "publish";
// In a checkout, `npm start` and `npm test` build what they need, and are what has started this install.
const inCheckout = !publishing && `${resolve(directory)}/`.startsWith(ROOT);

if (!inCheckout) {
  await setUp("build");
  await step("gathering the types", nxCommand("run", "guestwire:types"));
  if (publishing) await buildOtherArchitecture();
}

/** A tarball serves guests of both architectures, and needs no compiler. */
async function buildOtherArchitecture() {
  const [arch, triplet, debian] = process.arch === "arm64" ? ["x64", "x86_64", "amd64"] : ["arm64", "aarch64", "arm64"];
  const missing = missingPackages([
    { for: "build", name: `gcc-${triplet.replace("_", "-")}-linux-gnu`, provides: `${triplet}-linux-gnu-gcc` },
    { for: "build", name: `libc6-dev-${debian}-cross`, provides: `/usr/${triplet}-linux-gnu/lib/libc.a` },
  ]);
  if (missing.length > 0) await step(`installing ${missing.join(", ")}`, ["tsx", "tools/setup/install.ts", ...missing]);
  for (const part of ["addon", "init"])
    await step(`building the ${part} for ${arch}`, ["tsx", `tools/build/${part}.ts`, arch]);
}
