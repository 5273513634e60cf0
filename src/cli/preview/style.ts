import { markup } from './markup';

export const STYLE = markup`<style>
:root { color-scheme: light dark; --page: #fff; --card: #f5f6f8; --line: #d9dde3; --text: #1b1f24; --faint: #59626e; --alert: #b3261e; }
@media (prefers-color-scheme: dark) {
  :root { --page: #14171b; --card: #1e2228; --line: #363c45; --text: #e4e7eb; --faint: #9ca6b2; --alert: #ff9b91; }
}
* { box-sizing: border-box; }
body { max-width: 80rem; margin: 0 auto; padding: 1rem; background: var(--page); color: var(--text); font: 15px/1.45 system-ui, sans-serif; }
h1 { margin: 0.5rem 0 0; font-size: 1.5rem; }
h2 { margin: 1.75rem 0 0.5rem; font-size: 1.1rem; }
h1, p, dt, dd { overflow-wrap: anywhere; }
p { margin: 0.4rem 0; }
summary { margin-top: 1.75rem; font-weight: 600; cursor: pointer; }
pre, .values, .type { font: 13px/1.45 ui-monospace, monospace; }
.faint, dt, thead th, .words + .values { color: var(--faint); }
.alert { color: var(--alert); font-weight: 600; }
.warning { margin: 0.75rem 0; padding: 0.5rem 0.75rem; border-left: 3px solid var(--alert); background: var(--card); white-space: pre-wrap; }
.values, .words { white-space: pre-wrap; }
.words { display: block; }

.scroll { overflow: auto; }
table { border-collapse: collapse; }
th, td { padding: 0.3rem 1.25rem 0.3rem 0; border-bottom: 1px solid var(--line); text-align: left; vertical-align: baseline; }
thead th { font-size: 13px; white-space: nowrap; }
.number { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums; }
.type { white-space: nowrap; }
.rows { max-height: 85vh; }
.rows thead th { position: sticky; top: 0; background: var(--page); }
.rows td > div { width: max-content; max-width: 28rem; overflow-wrap: anywhere; }
.rows .number > div { margin-left: auto; }

ol { display: grid; gap: 0.75rem; margin: 0; padding: 0; list-style: none; grid-template-columns: minmax(0, 1fr); }
ol.grid { grid-template-columns: repeat(auto-fill, minmax(9.5rem, 1fr)); }
ol.grid.several { grid-template-columns: repeat(auto-fill, minmax(17rem, 1fr)); }
li { min-width: 0; padding: 0.5rem; border-radius: 6px; background: var(--card); }
.pictures { display: grid; gap: 0.25rem; margin-bottom: 0.35rem; }
.several .pictures { grid-template-columns: repeat(2, minmax(0, 1fr)); }
figure { margin: 0; }
figcaption { color: var(--faint); font-size: 12px; overflow-wrap: anywhere; }
img { display: block; width: 100%; aspect-ratio: 1; object-fit: contain; }
img.pixels { image-rendering: pixelated; }
dl { margin: 0; }
dl > div { display: flex; flex-wrap: wrap; align-items: baseline; column-gap: 0.5rem; }
dt { font-size: 13px; }
dd { min-width: 0; margin: 0; }
.documents dl > div { display: grid; grid-template-columns: 8rem minmax(0, 1fr); margin-top: 0.25rem; }

@media (max-width: 40rem) {
  .documents dl > div { display: block; }
  .fields, .fields tbody { display: block; }
  .fields thead, .fields td:empty { display: none; }
  .fields tr { display: flex; flex-wrap: wrap; align-items: baseline; column-gap: 0.75rem; padding: 0.4rem 0; border-bottom: 1px solid var(--line); }
  .fields th, .fields td { padding: 0; border: 0; overflow-wrap: anywhere; }
  .fields th, .fields td:last-child { width: 100%; }
  .fields td[data-name]::before { content: attr(data-name) ' '; color: var(--faint); }
}
</style>`;
