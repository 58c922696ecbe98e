import type { ConnectOptions } from "../api/options.ts";
import type { VM } from "../api/vm.ts";
import { connectOptions } from "../arguments/vm.ts";
import { invalid } from "../error.ts";
import { openVM } from "../vm.ts";
import { fetchLink } from "./fetch-link.ts";

/** Connects to a guest at an `http:` or `https:` URL, such as a gateway's `/guests/NAME`. */
export async function connect(target: string, options: Omit<ConnectOptions, "ca"> = {}): Promise<VM> {
  connectOptions(options, "options");
  if ((options as ConnectOptions).ca !== undefined)
    throw invalid("ca", "is not an option in a browser, which has its own");
  if (!/^https?:\/\/[^@?#]+$/.test(target) || !URL.canParse(target)) {
    throw invalid("target", "must be a URL such as https://HOST/guests/NAME, with no password, query or fragment");
  }
  return openVM(target, fetchLink(target.replace(/\/+$/, "")), options);
}
