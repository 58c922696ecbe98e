import { findProgram } from "@guestwire/image";
import { installGoProgram } from "./go-program.ts";

/** The path of grpcurl: the one on PATH, or else one built into the cache, as Debian has no package of it. */
export async function provideGrpcurl(): Promise<string> {
  return findProgram("grpcurl") ?? installGoProgram("github.com/fullstorydev/grpcurl/cmd/grpcurl", "v1.9.3");
}
