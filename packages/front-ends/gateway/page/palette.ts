// The 256 terminal colours, for both logs and terminals. Those have a dark background in both themes.

export const BASIC_COLORS = {
  ...{ black: "#484f58", red: "#ff7b72", green: "#3fb950", yellow: "#d29922" },
  ...{ blue: "#58a6ff", magenta: "#bc8cff", cyan: "#39c5cf", white: "#b1bac4" },
  ...{ brightBlack: "#8b949e", brightRed: "#ffa198", brightGreen: "#56d364", brightYellow: "#e3b341" },
  ...{ brightBlue: "#79c0ff", brightMagenta: "#d2a8ff", brightCyan: "#56d4dd", brightWhite: "#ffffff" },
};

/** After the 16 basic colours come a cube of 6 by 6 by 6, and 24 greys. */
export function cssColor(color: number | string | undefined): string | undefined {
  if (typeof color !== "number") return color;
  if (color < 16) return Object.values(BASIC_COLORS)[color];
  const steps = [36, 6, 1].map((weight) => Math.floor((color - 16) / weight) % 6);
  return `rgb(${steps.map((step) => (color >= 232 ? 8 + (color - 232) * 10 : step && 55 + step * 40)).join(" ")})`;
}
