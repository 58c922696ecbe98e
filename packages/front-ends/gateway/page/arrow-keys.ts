/**
 * Lets the arrow keys, Home and End move the focus among a list's links. Only one link of each list is a Tab stop, so
 * that Tab gets past a hundred rows in one step.
 */
export function moveAmongLinks(event: KeyboardEvent): void {
  const links = [...(event.currentTarget as HTMLElement).querySelectorAll("a")];
  const at = links.indexOf(event.target as HTMLAnchorElement);
  const next = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: links.length - 1 }[event.key];
  if (next === undefined) return;
  event.preventDefault();
  links[next]?.focus();
}
