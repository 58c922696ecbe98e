// The two places where a bundle differs from its sources. Each fails the build if it no longer finds what it changes.
import { basename } from "node:path";
import { fileURLToPath } from "node:url";
import type { OnResolveArgs, OnResolveResult, Plugin } from "esbuild";
import { QUICK_VERBS } from "./entries/quick-verbs.ts";

const TO_JSON = fileURLToPath(new URL("to-json.js", import.meta.resolve("@bufbuild/protobuf")));
const BYTES = fileURLToPath(new URL("entries/proto-bytes.ts", import.meta.url));

/** Lets Node encode the bytes in JSON messages. protobuf-es does that itself only where there is `Uint8Array#toBase64`. */
export const nativeBase64 = redirectImports("native-base64", /\/wire\/index\.js$/, ({ importer }) =>
  importer === TO_JSON ? { path: BYTES } : undefined,
);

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
