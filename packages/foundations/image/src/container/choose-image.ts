import { ARCHITECTURES, type Architecture } from "../architecture.ts";
import type { ListedImage } from "./manifests.ts";

const MAX_CHOICES_SHOWN = 20;
const ID_PATTERN = /^(sha256:)?[0-9a-f]{12,64}$/;

/** The one image that has this name and architecture. Anything else is an error that lists the choices. */
export function chooseImage(images: ListedImage[], arch: Architecture, name?: string): Required<ListedImage> {
  if (images.length === 0) throw new Error("it holds no image");
  const named = name === undefined ? images : images.filter((image) => isNamed(image, name));
  if (named.length === 0) {
    throw new Error(`it has no image named ${JSON.stringify(name)}, only ${listed(images.map(label))}`);
  }
  const wanted = `linux/${ARCHITECTURES[arch].debian}`;
  const fitting = named.filter(({ platform }) => `${platform}/`.startsWith(`${wanted}/`));
  if (fitting.length === 0) {
    const platforms = listed(named.map(({ platform }) => platform));
    throw new Error(`it is for ${platforms}, and not ${wanted}: save it for that platform, or choose another --arch`);
  }
  const saved = fitting.filter((image): image is Required<ListedImage> => image.saved !== undefined);
  // Among variants of one image, such as amd64 and amd64/v3, the first in this order is the one that runs on every CPU.
  const [first, ...others] = saved.sort((a, b) => a.platform.localeCompare(b.platform));
  if (!first) throw new Error(`its blob ${fitting[0]?.id} is missing: ${wanted} is listed, but was not saved`);
  const isVariant = (other: ListedImage): boolean =>
    other.platform !== first.platform && String(other.names) === String(first.names);
  if (others.every(isVariant)) return first;
  throw new Error(`it holds several images: choose one with --image-name, of ${listed(saved.map(label))}`);
}

function isNamed({ names, id }: ListedImage, name: string): boolean {
  if (ID_PATTERN.test(name) && id.startsWith(`sha256:${name.replace("sha256:", "")}`)) return true;
  return names.some((each) => shortName(each) === shortName(name));
}

/** Removes the default registry and tag, which Docker and Podman add to the names that people type. */
function shortName(name: string): string {
  return name.replace(/^(docker\.io\/(library\/)?|localhost\/)/, "").replace(/:latest$/, "");
}

function label({ names, id }: ListedImage): string {
  const shortId = id.slice("sha256:".length).slice(0, 12);
  return names[0] === undefined ? shortId : `${names[0]} (${shortId})`;
}

function listed(choices: string[]): string {
  const distinct = [...new Set(choices)].map((choice) => choice.slice(0, 200));
  const rest = distinct.length - MAX_CHOICES_SHOWN;
  return distinct.slice(0, MAX_CHOICES_SHOWN).join(", ") + (rest > 0 ? ` and ${rest} more` : "");
}
