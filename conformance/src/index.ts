export type { Case, Context } from "./case.ts";
export { cases } from "./cases/index.ts";
