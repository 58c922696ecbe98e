// The HTML report: a single page that has no script and loads nothing else.
import { type CaseResult, countVerdicts, isBad, type Report, wasNotRun } from "../run/results.ts";
import { factsOf, formatCounts, verdictOf, withoutLinks } from "./detail.ts";
import { STYLE } from "./html-style.ts";
import { describeProfileResult } from "./profile.ts";

/** Trusted markup. Every other value that goes into the page is escaped as text. */
class Html {
  constructor(readonly markup: string) {}
}

type Content = Html | string | number | false | undefined | Content[];
type Hide = (text?: string) => string;

export function formatHtml(report: Report): string {
  const { subject, hidden } = report.publication ?? { subject: report.subject, hidden: [] };
  const hide: Hide = (text = "") => hidden.reduce((rest, secret) => rest.replaceAll(secret, "(host)"), text);
  const wrong = report.results.filter(isWrong);
  return html`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>${hide(subject)}: guestwire conformance</title>
<style>${new Html(STYLE)}</style>
</head>
<body>
<header>
<p class="quiet">guestwire conformance report</p>
<h1>${hide(subject)}</h1>
<dl class="run">
<div><dt>Result</dt><dd>${formatCounts(report)}</dd></div>
<div><dt>Date</dt><dd><time datetime="${report.startedAt}">${report.startedAt.slice(0, 16).replace("T", " ")} UTC</time></dd></div>
<div><dt>Suite</dt><dd>${report.suiteVersion}</dd></div>
<div><dt>Duration</dt><dd>${(report.durationMs / 1000).toFixed(1)} s</dd></div>
</dl>
</header>
<main>
${profile(report)}
${wrong.length > 0 && html`<section><h2>Failures</h2>${wrong.map((result) => failure(result, hide))}</section>`}
<section>
<h2>Verdicts by section</h2>
<p class="quiet">A case stands under the section of the specification that has its first rule. An unsupported case is no fault:
it asks for something that the backend does not declare, or that could not be tried here.</p>
${sections(report, hide)}
</section>
</main>
</body>
</html>
`.markup;
}

/** Whether a case gets a card under "Failures". A case that never ran because the backend was gone does not. */
function isWrong(result: CaseResult): boolean {
  return result.verdict === "known-failure" || (isBad(result) && !wasNotRun(result));
}

function profile({ profile: profileResult }: Report): Content {
  if (!profileResult) return undefined;
  const [claim, ...rest] = describeProfileResult(profileResult);
  const tone = profileResult.reached && !profileResult.wanted?.obstacles.length ? "good" : "bad";
  return html`<section class="card ${tone}"><h2>${claim?.title}</h2>
${rest.map(({ title, items }) => html`<h3>${title}</h3><ul>${items.map((item) => html`<li>${item}</li>`)}</ul>`)}</section>`;
}

function failure(result: CaseResult, hide: Hide): Html {
  const rules = Object.entries(result.ruleTexts ?? {});
  return html`<article class="card ${toneOf(result)}" id="${result.name}">
<h3><code>${result.name}</code> ${badge(result)}</h3>
<p>${hide(result.failure?.what ?? result.reason)}</p>
<dl class="facts">${factsOf(result).map(([label, text]) => html`<dt>${label}</dt><dd><code>${hide(text)}</code></dd>`)}</dl>
${rules.map(([number, text]) => html`<blockquote><b>Rule ${number}</b> ${prose(text)}</blockquote>`)}
</article>`;
}

function prose(markdown: string): Content {
  const parts = withoutLinks(markdown).split("`");
  return parts.map((part, index) => (index % 2 === 1 ? html`<code>${part}</code>` : part.replaceAll("**", "")));
}

function sections({ results, sections: titles }: Report, hide: Hide): Content {
  const sectionOf = ({ rules }: CaseResult): string => rules[0]?.split(".")[0] ?? "";
  const numbers = [...new Set(results.map(sectionOf))].sort((a, b) => Number(a) - Number(b));
  return numbers.map((number) => {
    const within = results.filter((result) => sectionOf(result) === number);
    const parts = ["good", "bad", "neutral"].map((tone) => [
      tone,
      within.filter((each) => toneOf(each) === tone).length,
    ]);
    return html`<details><summary><span class="title">${titles[number] ? `${number}. ${titles[number]}` : "Other cases"}</span>
<span class="quiet">${formatCounts({ counts: countVerdicts(within) })}</span>
<span class="bar" aria-hidden="true">${parts.map(([tone, count]) => html`<i class="${tone}" style="flex:${count}"></i>`)}</span></summary>
<ul class="cases">${within.map((result) => row(result, hide))}</ul></details>
`;
  });
}

function row(result: CaseResult, hide: Hide): Html {
  const name = html`<code>${result.name}</code>`;
  const notes = [result.rules.join(", "), isWrong(result) ? "" : hide(result.reason)].filter(Boolean).join(" · ");
  return html`<li>${badge(result)} <span>${isWrong(result) ? html`<a href="#${result.name}">${name}</a>` : name}
<small class="quiet">${notes}</small></span></li>`;
}

function badge(result: CaseResult): Html {
  return html`<span class="badge ${toneOf(result)}">${verdictOf(result)}</span>`;
}

function toneOf({ verdict }: CaseResult): string {
  if (verdict === "passed") return "good";
  return verdict === "unsupported" || verdict === "skipped" ? "neutral" : "bad";
}

function html(markup: TemplateStringsArray, ...contents: Content[]): Html {
  return new Html(markup.map((part, index) => part + render(contents[index])).join(""));
}

function render(content: Content): string {
  if (content instanceof Html) return content.markup;
  if (Array.isArray(content)) return content.map(render).join("");
  if (content === undefined || content === false) return "";
  return String(content).replace(/[<>&"']/g, (char) => `&#${char.charCodeAt(0)};`);
}
