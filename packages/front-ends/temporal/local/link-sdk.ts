// Links Temporal's SDK into this package's node_modules, so that the compiler and the quick tests find it.
import { mkdirSync, renameSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { installSdk } from "./sdk.ts";

const sdk = await installSdk("temporal-sdk-without-worker", join(import.meta.dirname, "sdk"));
const modules = join(import.meta.dirname, "../node_modules");
// The link is replaced by an atomic rename, since another task may be reading through it.
const temporary = join(modules, `.link-${crypto.randomUUID()}`);
mkdirSync(modules, { recursive: true });
symlinkSync(sdk, temporary);
renameSync(temporary, join(modules, "@temporalio"));
