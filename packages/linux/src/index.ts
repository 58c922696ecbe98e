export { builtFile } from "./built.ts";
