// What is the same on every report's page: its style, and its words of explanation. page.cpp fills
// in the rest. The page has no script and loads nothing.
#pragma once

namespace tensorf::inline linked::detail::emulator {

constexpr const char* kPageHead = R"(
<html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { --ink: #1f2933; --grey: #5f6b7a; --rule: #dde2e8; --paper: #f6f8fa;
        --blue: #2563c9; --red: #c2362b; --rose: #fdeceb; --green: #1a7f4b; --mint: #e9f6ee; }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: white;
       max-width: 1000px; margin: 24px auto; padding: 0 16px; overflow-wrap: anywhere; }
h1 { margin: 0; }  h2 { margin: 28px 0 6px; font-size: 19px; }  p { margin: 6px 0; }
a { color: var(--blue); }  summary { cursor: pointer; }  small, .hint { color: var(--grey); }
.note { background: #fff7df; border-left: 4px solid #d9a514; padding: 6px 12px; }

.problem { border: 1px solid var(--red); border-radius: 6px; padding: 6px 12px; margin: 10px 0; }
.problem h3 { margin: 4px 0; color: var(--red); }  .problem p { white-space: pre-wrap; }

table { border-collapse: collapse; width: 100%; font-size: 14px; }
th, td { padding: 4px 8px; text-align: right; white-space: nowrap; border-bottom: 1px solid var(--rule); }
th { color: var(--grey); font-weight: normal; }
tr > :first-child { text-align: left; white-space: normal; min-width: 7em; }
tr > :nth-child(9) { text-align: left; width: 22%; min-width: 80px; }  .scroll { overflow-x: auto; }
i { display: inline-block; height: 12px; }  .hint i { width: 12px; margin: 0 4px -1px 10px; }
.launch { background: #b6bfca; }  .global { background: var(--blue); }  .shared { background: #e8912d; }
.atomics { background: #9449c4; }  .barriers { background: #23a39a; }

.source { border: 1px solid var(--rule); border-radius: 6px; background: var(--paper); margin: 6px 0; }
.line { display: flex; font: 13px/1.55 ui-monospace, monospace; white-space: pre-wrap; tab-size: 4; }
.line small { flex: 0 0 44px; padding-right: 12px; font: inherit; text-align: right; user-select: none; }
.line code { font: inherit; }  .line.blamed { background: #fad4d1; }  .line:target { background: #fff0b8; }
.fold > summary { padding-left: 56px; color: var(--grey); font-size: 13px; }
.access, .blame { margin: 3px 10px 5px 56px; font-size: 13px; border-left: 4px solid var(--green); }
.access > summary { padding: 2px 8px; background: var(--mint); }
.access.wasteful, .blame { border-color: var(--red); }
.wasteful > summary, .blame { padding: 2px 8px; background: var(--rose); }

figure { margin: 0; padding: 8px; background: white; }
svg text { font-size: 11px; text-anchor: middle; fill: var(--grey); }  svg .side { text-anchor: start; }
svg path { stroke: var(--blue); stroke-width: 0.7; }
rect.lane, rect.used { fill: var(--blue); }  rect.conflict { fill: var(--red); }
rect.idle, rect.bank { fill: #e9edf1; }  rect.unused { fill: #fbdedb; stroke: #8a94a0; stroke-width: 0.8; }
rect.used { stroke: white; stroke-width: 0.4; }  text.lane, text.conflict { fill: white !important; }
b.used { color: var(--blue); }  b.conflict { color: var(--red); }
</style>
)";

constexpr const char* kAboutTimes = R"(
<p class="hint">Times are a model of an H100, not measurements: compare them with each other. The
model knows no caches and no arithmetic. A launch with few blocks or warps keeps only part of the GPU busy.</p>
<p class="hint">The time goes into <i class="launch"></i>launching <i class="global"></i>global memory
<i class="shared"></i>shared memory <i class="atomics"></i>atomics
<i class="barriers"></i>barriers and shuffles</p>
)";

constexpr const char* kAboutCounts = R"(
<p class="hint">The 32 lanes of a warp make an access together, as one <b>request</b>. Global memory
moves whole <b>sectors</b> of 32 bytes, so a request is cheapest when its addresses lie side by side.
Shared memory has 32 <b>banks</b>, with word w in bank w % 32, and in one <b>pass</b> a bank serves one
word. Click on a count to see its costliest request.</p>
)";

}  // namespace tensorf::inline linked::detail::emulator
