// Bundles what runs in a browser: the client, as `guestwire/browser`, and the gateway's page.
import { build } from "esbuild";
import { writeNotices } from "./notices.ts";

const shared = {
  bundle: true,
  platform: "browser",
  format: "esm",
  target: "es2022",
  logLevel: "warning",
  metafile: true,
} as const;

const [client, page] = await Promise.all([
  build({ ...shared, entryPoints: ["clients/typescript/src/browser/index.ts"], outfile: "dist/browser/index.js" }),
  build({
    ...shared,
    entryPoints: ["index.html", "icon.svg", "page.css", "main.tsx"].map(
      (name) => `packages/front-ends/gateway/page/${name}`,
    ),
    loader: { ".html": "copy", ".svg": "copy" },
    minify: true,
    outdir: "dist/page",
  }),
]);
writeNotices(client, "dist/browser/LICENSES.txt");
writeNotices(page, "dist/page/LICENSES.txt");
