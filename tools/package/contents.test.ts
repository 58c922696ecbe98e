import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "../setup/step.mjs";
import { brokenLinks } from "./links.ts";

const manifest = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));

test("every link in the packed manual leads to a packed file", () => {
  const below = (name: string): string[] =>
    statSync(join(ROOT, name)).isDirectory()
      ? readdirSync(join(ROOT, name), { recursive: true, encoding: "utf8" }).map((path) => join(name, path))
      : [];
  // npm packs the first three whether or not `files` names them.
  const packed = ["README.md", "LICENSE", "package.json", ...manifest.files].flatMap((name) => [name, ...below(name)]);
  expect(brokenLinks(ROOT, packed)).toEqual([]);
  expect(brokenLinks(ROOT, ["README.md"])).toContain("README.md: docs/cli.md");
});

test("no dependency of the published package has an install script", () => {
  const { packages } = JSON.parse(readFileSync(join(ROOT, "package-lock.json"), "utf8"));
  const installedWith = ({ dependencies, optionalDependencies, peerDependencies, peerDependenciesMeta }): string[] => [
    ...Object.keys({ ...dependencies, ...optionalDependencies }),
    ...Object.keys(peerDependencies ?? {}).filter((name) => !peerDependenciesMeta?.[name]?.optional),
  ];
  const names = new Set(installedWith(manifest));
  for (const name of names) {
    const entry = packages[`node_modules/${name}`];
    expect(entry.hasInstallScript, name).toBeUndefined();
    for (const other of installedWith(entry)) names.add(other);
  }
  expect(names).toContain("@bufbuild/protobuf");
});

// An install from a git URL also installs the checkout's packages. better-sqlite3 would compile for minutes there,
// since the npm that comes with Node 20 or 24 runs every install script.
test("neither the checkout nor the package installs Temporal or SQLite", () => {
  const { packages } = JSON.parse(readFileSync(join(ROOT, "package-lock.json"), "utf8"));
  expect(Object.keys(packages).filter((path) => /node_modules\/(@temporalio\/|better-sqlite3)/.test(path))).toEqual([]);
});
