# The program under test: `slug TEXT` prints TEXT as a part of a URL.
slug() {
  printf '%s\n' "$1" | tr 'A-Z' 'a-z' | sed 's/[^a-z0-9][^a-z0-9]*/-/g; s/^-//; s/-$//'
}
