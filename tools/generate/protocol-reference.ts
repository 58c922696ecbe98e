import { execFileSync } from "node:child_process";
import {
  createFileRegistry,
  type DescEnum,
  type DescField,
  type DescMessage,
  type DescMethod,
  type DescService,
  fromBinary,
  getOption,
  ScalarType,
} from "@bufbuild/protobuf";
import { FileDescriptorSetSchema } from "@bufbuild/protobuf/wkt";
import { getComments } from "@bufbuild/protoplugin";
import { capability, Repeat, repeat, repeat_key } from "@guestwire/protocol/schema";

type Described = Parameters<typeof getComments>[0];

const KINDS = {
  unary: "unary",
  server_streaming: "server stream",
  client_streaming: "client stream",
  bidi_streaming: "bidi",
};

export function protocolReference(): string {
  const image = execFileSync("buf", ["build", "--as-file-descriptor-set", "-o", "-"]);
  const files = [...createFileRegistry(fromBinary(FileDescriptorSetSchema, image)).files].filter(({ name }) =>
    name.startsWith("guestwire/"),
  );
  const sections = files.flatMap((file) => [
    `## ${file.proto.name}`,
    ...file.services.map(service),
    ...file.messages.map(message),
    ...file.enums.map(enumeration),
  ]);
  return [
    "# Protocol reference",
    "Generated from `proto/` by `npm run generate`. The [specification](../specification.md) has the rules.",
    ...sections,
  ].join("\n\n");
}

function service(desc: DescService): string {
  const rows = desc.methods.map((method) => [
    `\`${method.name}\``,
    KINDS[method.methodKind],
    getOption(method, capability),
    repeatText(method),
    link(method.input),
    link(method.output),
    comment(method),
  ]);
  return section(desc, ["Method", "Kind", "Capability", "Safe to repeat", "Request", "Response", "Meaning"], rows);
}

function repeatText(method: DescMethod): string {
  const rule = getOption(method, repeat);
  if (rule === Repeat.WITH_KEY) return `with \`${getOption(method, repeat_key)}\``;
  return rule === Repeat.SAFE ? "yes" : "no";
}

function message(desc: DescMessage): string {
  const rows = desc.fields.map((field) => [`\`${field.name}\``, String(field.number), typeOf(field), comment(field)]);
  const oneofs = desc.oneofs.map((oneof) => `At most one of \`${oneof.name}\` is set. ${comment(oneof)}`.trim());
  return [section(desc, ["Field", "Number", "Type", "Meaning"], rows), ...oneofs].join("\n\n");
}

function enumeration(desc: DescEnum): string {
  return section(
    desc,
    ["Value", "Number", "Meaning"],
    desc.values.map((value) => [`\`${value.name}\``, String(value.number), comment(value)]),
  );
}

function section(desc: DescService | DescMessage | DescEnum, heads: string[], rows: string[][]): string {
  const line = (cells: string[]): string =>
    `| ${cells.map((cell) => cell.replaceAll("|", "\\|").replaceAll("\n\n", "<br><br>")).join(" | ")} |`;
  const table = rows.length === 0 ? "No fields." : [heads, heads.map(() => "---"), ...rows].map(line).join("\n");
  return [`### ${desc.name}`, comment(desc), table].filter(Boolean).join("\n\n");
}

function typeOf(field: DescField): string {
  const named = field.message ?? field.enum;
  const base = named ? link(named) : ScalarType[field.scalar as ScalarType].toLowerCase();
  if (field.fieldKind === "map") return `map of ${ScalarType[field.mapKey].toLowerCase()} to ${base}`;
  if (field.fieldKind === "list") return `repeated ${base}`;
  if (field.oneof) return `${base}, in \`${field.oneof.name}\``;
  return field.proto.proto3Optional ? `optional ${base}` : base;
}

function link({ name, typeName }: DescMessage | DescEnum): string {
  return typeName.startsWith("guestwire.") ? `[${name}](#${name.toLowerCase()})` : typeName;
}

function comment(desc: Described): string {
  const text = (getComments(desc).leading ?? "").replace(/^ buf:lint:.*$/gm, "").replaceAll("<", "&lt;");
  // An indented line is an item of a list, and keeps its break.
  return text
    .trim()
    .split(/\n\n/)
    .map((paragraph) =>
      paragraph
        .replace(/\n {3}(?=\S)/g, "<br>")
        .replace(/\s+/g, " ")
        .trim(),
    )
    .join("\n\n");
}
