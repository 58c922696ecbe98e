// Writes docs/reference/, or with --check fails unless it is current.
import { cliReference } from "./cli-reference.ts";
import { protocolReference } from "./protocol-reference.ts";
import { writeOrCheck } from "./write-or-check.ts";

writeOrCheck({ "docs/reference/protocol.md": protocolReference(), "docs/reference/commands.md": cliReference() });
