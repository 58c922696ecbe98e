import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import ts from "typescript";
import { expect, test } from "vitest";
import { ROOT } from "../setup/step.mjs";

const TYPES = join(ROOT, "dist/types");

function withoutComments(name) {
  const source = ts.createSourceFile(name, readFileSync(join(TYPES, name), "utf8"), ts.ScriptTarget.Latest);
  // The generated schema has its own guard, `buf breaking`.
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
      withoutComments(name).map((text) =>
        text.startsWith("export") ? `// ${name}\n${text.replace(/ from .*;$/, ";")}` : text,
      ),
    );
  await expect(`${declarations.sort().join("\n")}\n`).toMatchFileSnapshot("api-report.txt");
});
