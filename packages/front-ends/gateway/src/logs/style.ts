// Colours and emphasis, as a terminal's Select Graphic Rendition sequences set them.
import { z } from "@hono/zod-openapi";

const Color = z.union([z.int(), z.string()]).describe("An index into a terminal's 256 colours, or #rrggbb");
export const Style = z
  .object({
    color: Color,
    background: Color,
    bold: z.boolean(),
    dim: z.boolean(),
    italic: z.boolean(),
    underline: z.boolean(),
    inverse: z.boolean(),
  })
  .partial();
export type Style = z.infer<typeof Style>;

const CHANGES: Record<number, Style> = {
  1: { bold: true },
  2: { dim: true },
  3: { italic: true },
  4: { underline: true },
  7: { inverse: true },
  22: { bold: undefined, dim: undefined },
  23: { italic: undefined },
  24: { underline: undefined },
  27: { inverse: undefined },
  39: { color: undefined },
  49: { background: undefined },
};

/** The style after `ESC [ parameters m`. */
export function applyRendition(before: Style, parameters: string): Style {
  let style = { ...before };
  const words = parameters.split(";");
  while (words.length > 0) {
    const [first, ...subwords] = (words.shift() as string).split(":");
    const code = Number(first);
    const layer = (code >= 40 && code < 50) || code >= 100 ? "background" : "color";
    if (code === 0) style = {};
    else if (code === 38 || code === 48 || code === 58) {
      // With colons, a direct colour has an empty field for its colour space.
      const color = takeColor(subwords.length > 0 ? subwords.filter(Boolean) : words);
      if (code !== 58) style[layer] = color;
    } else if (code >= 30 && code < 48 && code % 10 < 8) style[layer] = code % 10;
    else if (code >= 90 && code < 108 && code % 10 < 8) style[layer] = (code % 10) + 8;
    else Object.assign(style, CHANGES[code === 4 && subwords[0] === "0" ? 24 : code]);
  }
  return style;
}

/** Removes an extended colour from the front of `words`. */
function takeColor(words: string[]): Style["color"] {
  const direct = words.shift() === "2";
  const values = Array.from({ length: direct ? 3 : 1 }, () => Number(words.shift()) & 0xff);
  return direct ? `#${Buffer.from(values).toString("hex")}` : values[0];
}
