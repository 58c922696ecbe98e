// The entry point of guestwire-agent-re2.cjs. It is bundled separately, so that an agent loads RE2 only when it gets a
// pattern.
export { RE2JSException, RE2Set } from "re2js";
