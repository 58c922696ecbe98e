// What the page shows is kept in the URL's fragment, so that a reload, a link and the Back button all lead to it.
import { useEffect, useState } from "preact/hooks";

const FIELDS = ["guest", "outcome", "command", "before", "exec"] as const;

/** A field that is not set is empty. */
export type Route = Record<(typeof FIELDS)[number], string>;

export function useRoute(): Route {
  const [route, setRoute] = useState(currentRoute);
  useEffect(() => {
    const follow = (): void => setRoute(currentRoute());
    addEventListener("hashchange", follow);
    follow();
    return () => removeEventListener("hashchange", follow);
  }, []);
  return route;
}

/** The link to what is shown now, with some fields changed. */
export function linkTo(change: Partial<Route>): string {
  return `#${new URLSearchParams(Object.entries({ ...currentRoute(), ...change }).filter(([, value]) => value))}`;
}

export function goTo(change: Partial<Route>, { replace = false } = {}): void {
  location[replace ? "replace" : "assign"](linkTo(change));
}

function currentRoute(): Route {
  const given = new URLSearchParams(location.hash.slice(1));
  const route = Object.fromEntries(FIELDS.map((name) => [name, given.get(name) ?? ""])) as Route;
  // These two fields are put into the API's paths, so a crafted link must not be able to add "/" or ".." to them.
  const asName = (text: string): string => text.replace(/^\.|[^\w.-]/g, "_");
  return { ...route, guest: asName(route.guest), exec: asName(route.exec) };
}
