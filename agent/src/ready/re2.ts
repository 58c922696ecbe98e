// The entry point of guestwire-agent-re2.cjs. It is a file of its own, so that an agent which never searches never holds it.
export { RE2JSException, RE2Set } from "re2js";
