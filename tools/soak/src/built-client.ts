// The TypeScript client as it is published. Its sources would cost more CPU time, since tsx adds a call that names
// each function to every place where a closure is made.
import type * as Client from "@guestwire/client";
import type * as Proto from "@guestwire/client/proto";
import { builtFile } from "@guestwire/linux";

export const { connect, VMError }: typeof Client = await import(builtFile("index.js"));
export const proto: typeof Proto = await import(builtFile("proto.js"));
