// Lets the compiler and the quick tests find Temporal's packages from this one.
import { mkdirSync, renameSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { installSdk } from "./sdk.ts";

const sdk = await installSdk("temporal-sdk-without-worker", join(import.meta.dirname, "sdk"));
const modules = join(import.meta.dirname, "../node_modules");
// In one step, since another task may be reading through the link.
const draft = join(modules, `.link-${crypto.randomUUID()}`);
mkdirSync(modules, { recursive: true });
symlinkSync(sdk, draft);
renameSync(draft, join(modules, "@temporalio"));
