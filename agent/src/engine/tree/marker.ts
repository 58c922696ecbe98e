// An execution's marker is an environment variable that its processes inherit. It holds the instance id and the
// execution's id.
import { readFileSync } from "node:fs";
import { withSpareDescriptors } from "../../os/spare-descriptors.ts";

export const MARKER_NAME = "GUESTWIRE_EXECUTION";

/** The process's marker, or "" if it has none. Undefined if its environment cannot be read, as during `execve`. */
export function readMarker(pid: number): string | undefined {
  try {
    const variables = withSpareDescriptors(() => readFileSync(`/proc/${pid}/environ`, "latin1"));
    if (variables === "") return undefined;
    return (
      variables
        .split("\0")
        .find((entry) => entry.startsWith(`${MARKER_NAME}=`))
        ?.slice(MARKER_NAME.length + 1) ?? ""
    );
  } catch {
    return undefined;
  }
}
