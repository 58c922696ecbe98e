// The one key that guestwire trusts in advance. Debian's release team signs every point release of bookworm with it, and
// bookworm's package debian-archive-keyring holds the keys of the other suites. The host's own copy of that package
// is not used: Ubuntu 22.04's predates every key that signs the archive today, and most other hosts have none.
//
// "Debian Stable Release Key (12/bookworm)", which expires in January 2031. Its fingerprint is
// 4D64 FEC1 19C2 0290 67D6  E791 F8D2 585B 8783 D481, and Debian ships it as debian-archive-bookworm-stable.gpg.
const BASE64 = [
  "mDMEY865UxYJKwYBBAHaRw8BAQdAd7Z0srwuhlB6JKFkcf4HU4SSS/xcRfwEQWzrcrf6AEq0SURlYmlhbiBTdGFibGUgUmVsZWFz",
  "ZSBLZXkgKDEyL2Jvb2t3b3JtKSA8ZGViaWFuLXJlbGVhc2VAbGlzdHMuZGViaWFuLm9yZz6IlgQTFggAPhYhBE1k/sEZwgKQZ9bn",
  "kfjSWFuHg9SBBQJjzrlTAhsDBQkPCZwABQsJCAcCBhUKCQgLAgQWAgMBAh4BAheAAAoJEPjSWFuHg9SBSgwBAP9qpeO5z1s5m4D4",
  "z3TcqDo1wez6DNya27QWWoG/4oBsAQCEN8Z00DXagPHbwrvsY2t9BCsT+PgnSn9biobwX7bDDg==",
];

export const RELEASE_KEY = { suite: "bookworm", bytes: Buffer.from(BASE64.join(""), "base64") };
