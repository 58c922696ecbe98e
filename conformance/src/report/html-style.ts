export const STYLE = `
:root { color-scheme: light dark; --page: #fff; --card: #f6f7f9; --line: #d7dbe0; --text: #1b1f24; --quiet: #57606a;
  --good: #146c32; --bad: #b3261e; --link: #0b57d0 }
@media (prefers-color-scheme: dark) {
  :root { --page: #111418; --card: #1a1f26; --line: #353c46; --text: #e6e9ed; --quiet: #a0a9b4;
    --good: #62cf85; --bad: #ff8f87; --link: #8ab8ff }
}
body { max-width: 62rem; margin: 0 auto; padding: 1.5rem 1rem 4rem; background: var(--page); color: var(--text);
  font: 1rem/1.5 system-ui, sans-serif; overflow-wrap: anywhere }
h1 { margin: 0; font-size: 2rem; line-height: 1.2 }
h2 { margin: 2.5rem 0 .5rem; font-size: 1.35rem }
h3 { margin: 1rem 0 .25rem; font-size: 1rem }
p, ul { margin: .25rem 0 .75rem }
ul { padding-left: 1.25rem }
dd { margin: 0 }
a { color: var(--link) }
code { font: .875em/1.5 ui-monospace, monospace }
dt, .quiet { color: var(--quiet) }
.good { --tone: var(--good) }
.bad { --tone: var(--bad) }
.neutral { --tone: var(--quiet) }
.run { display: flex; flex-wrap: wrap; gap: .5rem 2.5rem; margin: 1rem 0 1.5rem }
.run dt { font-size: .875rem }
.card { margin: 1rem 0; padding: 1rem; border-left: .3rem solid var(--tone); border-radius: .4rem; background: var(--card) }
.card > :first-child { margin-top: 0 }
.card > :last-child { margin-bottom: 0 }
.card h2 { color: var(--tone) }
.badge { padding: 0 .55rem; border: 1px solid; border-radius: 1rem; color: var(--tone); font-size: .8rem; font-weight: 600;
  text-align: center; white-space: nowrap }
.facts { display: grid; grid-template-columns: 4.5rem minmax(0, 1fr); gap: .35rem .75rem; margin: .75rem 0 }
.facts code { white-space: pre-wrap }
blockquote { margin: .75rem 0 0; padding-top: .75rem; border-top: 1px solid var(--line) }
details { border-bottom: 1px solid var(--line) }
summary { display: grid; grid-template-columns: 1rem minmax(0, 1fr) auto 8rem; gap: .1rem .75rem; align-items: center;
  padding: .6rem 0; cursor: pointer }
summary::before { content: "+" / ""; color: var(--quiet) }
[open] > summary::before { content: "−" / "" }
.title { font-weight: 600 }
.bar { display: flex; height: .5rem; overflow: hidden; border-radius: .25rem }
.bar i { background: var(--tone) }
.bar .neutral { background: var(--line) }
.cases { padding: 0; list-style: none }
.cases li { display: grid; grid-template-columns: minmax(7.25rem, max-content) minmax(0, 1fr); gap: .75rem; align-items: baseline;
  padding: .2rem 0 }
@media (max-width: 40rem) {
  h1 { font-size: 1.5rem }
  summary { grid-template-columns: 1rem minmax(0, 1fr) 4rem }
  summary .quiet { grid-area: 2 / 2 / 3 / 4; font-size: .875rem }
  .facts { display: block }
  .facts dt { margin-top: .5rem; font-size: .875rem }
  .cases small { display: block }
}
`;
