// Links Temporal's SDK into this package's node_modules, so that the compiler and the quick tests find it.
import { join } from "node:path";
import { linkScope } from "./link-scope.ts";
import { installSdk } from "./sdk.ts";

const sdk = await installSdk("temporal-sdk-no-worker", join(import.meta.dirname, "sdk"));
linkScope(sdk, join(import.meta.dirname, "../node_modules/@temporalio"));
