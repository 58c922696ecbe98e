// The hot calls spend much of their time in protobuf-es, which reflects on each message anew. This folder reads and
// writes the same bytes and objects from a table that is made once for each type. Its tests hold it to the library.
import { create, type DescField, type DescMessage, ScalarType } from "@bufbuild/protobuf";
import { FeatureSet_FieldPresence } from "@bufbuild/protobuf/wkt";

/** A field's facts, in one shape for every kind of field. */
export interface Field {
  desc: DescField;
  number: number;
  name: string;
  kind: "single" | "list" | "map";
  /** The property that holds it as `{ case, value }`. */
  oneof: string | undefined;
  /** Its zero value is written too. */
  explicit: boolean;
  /** Of its values, unless they are messages. An enum is an INT32. */
  scalar: ScalarType;
  message: DescMessage | undefined;
}

export interface Layout {
  /** In the order of their numbers. */
  fields: Field[];
  byNumber: (Field | undefined)[];
  /** An empty message to copy. The properties that are named beside it need an object of their own. */
  empty: object;
  lists: string[];
  maps: string[];
  oneofs: string[];
}

const layouts = new Map<DescMessage, Layout>();

/** For proto3 messages whose maps have strings as keys. */
export function layoutOf(schema: DescMessage): Layout {
  const known = layouts.get(schema);
  if (known) return known;
  const fields = schema.fields.map(describe).sort((a, b) => a.number - b.number);
  const named = (kind: Field["kind"]): string[] => fields.filter((each) => each.kind === kind).map(({ name }) => name);
  const layout: Layout = {
    fields,
    byNumber: [],
    empty: { ...create(schema) },
    lists: named("list"),
    maps: named("map"),
    oneofs: schema.oneofs.map(({ localName }) => localName),
  };
  for (const field of fields) layout.byNumber[field.number] = field;
  layouts.set(schema, layout);
  return layout;
}

function describe(desc: DescField): Field {
  return {
    desc,
    number: desc.number,
    name: desc.localName,
    kind: desc.fieldKind === "list" || desc.fieldKind === "map" ? desc.fieldKind : "single",
    oneof: desc.oneof?.localName,
    explicit: desc.presence !== FeatureSet_FieldPresence.IMPLICIT,
    scalar: desc.scalar ?? ScalarType.INT32,
    message: desc.message,
  };
}
