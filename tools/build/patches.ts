// The two places where a bundle differs from its sources. Each fails the build if it no longer finds what it changes.
import { basename } from "node:path";
import { fileURLToPath } from "node:url";
import type { OnResolveArgs, OnResolveResult, Plugin } from "esbuild";
import { QUICK_VERBS } from "./entries/quick-verbs.ts";

const TO_JSON = fileURLToPath(new URL("to-json.js", import.meta.resolve("@bufbuild/protobuf")));
const BYTES = fileURLToPath(new URL("entries/proto-bytes.ts", import.meta.url));

/**
 * Makes protobuf-es use Node's base64 encoder for JSON. By itself it uses a native one only if `Uint8Array#toBase64`
 * exists.
 */
export const nativeBase64 = redirectImports("native-base64", /\/wire\/index\.js$/, ({ importer }) =>
  importer === TO_JSON ? { path: BYTES } : undefined,
);

/** Leaves every subcommand but QUICK_VERBS out of the quick bundle. */
export const withoutOtherVerbs = redirectImports("without-other-verbs", /^\.\/verbs\//, ({ path }) =>
  QUICK_VERBS.includes(basename(path, ".ts")) ? undefined : { external: true },
);

function redirectImports(
  name: string,
  filter: RegExp,
  redirect: (wanted: OnResolveArgs) => OnResolveResult | undefined,
): Plugin {
  return {
    name,
    setup({ onResolve, onEnd }) {
      let matched = false;
      onResolve({ filter }, (wanted) => {
        const result = redirect(wanted);
        matched ||= result !== undefined;
        return result;
      });
      onEnd(() => (matched ? undefined : { errors: [{ text: `${name} matched no import: mend it, or delete it` }] }));
    },
  };
}
