// The package's `prepare` script. npm runs it in three situations:
//
// - Before it packs or publishes. The script builds dist/ with its types, and the C programs for both architectures.
// - When it installs guestwire from a git URL. The script builds the same, but for this machine's architecture alone.
// - After any install in a checkout. The script does nothing, because `npm start` and `npm test` build what they need.
import { resolve } from "node:path";
import { installSystemPackages, setUp } from "../setup/set-up.mjs";
import { nxCommand, ROOT, step } from "../setup/step.mjs";
import { missingPackages } from "../setup/system-packages.mjs";

const { npm_command: command = "", INIT_CWD: directory = "" } = process.env;
const publishing = command === "pack" || command === "publish";
// INIT_CWD is the folder in which the user called npm. For a git URL, that is outside npm's temporary clone.
const inCheckout = !publishing && `${resolve(directory)}/`.startsWith(ROOT);

if (!inCheckout) {
  await setUp("build");
  await step("gathering the types", nxCommand("run", "guestwire:types"));
  if (publishing) await buildOtherArchitecture();
}

/** Cross-compiles the C programs, so that a tarball serves x64 and arm64 and its users need no compiler. */
async function buildOtherArchitecture() {
  const [arch, triplet, debian] = process.arch === "arm64" ? ["x64", "x86_64", "amd64"] : ["arm64", "aarch64", "arm64"];
  const missing = missingPackages([
    { for: "build", name: `gcc-${triplet.replace("_", "-")}-linux-gnu`, provides: `${triplet}-linux-gnu-gcc` },
    { for: "build", name: `libc6-dev-${debian}-cross`, provides: `/usr/${triplet}-linux-gnu/lib/libc.a` },
  ]);
  if (missing.length > 0) await installSystemPackages(missing);
  for (const part of ["addon", "init"])
    await step(`building the ${part} for ${arch}`, ["tsx", `tools/build/${part}.ts`, arch]);
}
