// Compares the declarations in dist/types with api-report.txt, so that a change to the public API is deliberate.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import ts from "typescript";
import { expect, test } from "vitest";
import { ROOT } from "../setup/step.mjs";

const TYPES = join(ROOT, "dist/types");

/** The statements of one declaration file, without comments, imports, and the re-exports of the shared chunks. */
function declarationsIn(name) {
  const source = ts.createSourceFile(name, readFileSync(join(TYPES, name), "utf8"), ts.ScriptTarget.Latest);
  // The types that are generated from the schema are left out, because `buf breaking` guards those.
  const generated = /\b(Message<|Gen(Message|Enum|Service|File)\b)|^declare enum /;
  const printer = ts.createPrinter({ removeComments: true });
  return source.statements
    .filter(
      (statement) =>
        !ts.isImportDeclaration(statement) && (!name.startsWith("shared-") || !ts.isExportDeclaration(statement)),
    )
    .map((statement) => printer.printNode(ts.EmitHint.Unspecified, statement, source))
    .filter((text) => !generated.test(text));
}

test("the public API is what the report says", async () => {
  const declarations = readdirSync(TYPES)
    .sort()
    .flatMap((name) =>
      declarationsIn(name).map((text) =>
        text.startsWith("export") ? `// ${name}\n${text.replace(/ from .*;$/, ";")}` : text,
      ),
    );
  await expect(`${declarations.sort().join("\n")}\n`).toMatchFileSnapshot("api-report.txt");
});
