// Numbers, sizes and times as people read them.

const grouped = new Intl.NumberFormat("en-US");
const compact = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });
const rough = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });

export const none = "–";
export const number = n => n < 0 ? none : grouped.format(n);
export const short = n => compact.format(Math.round(n * 10) / 10);
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

// An offset comes as a string, and is left ungrouped so that it can be pasted into a command.
export const offset = text => text.startsWith("-") ? none : text;

export function bytes(n) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  let unit = 0;
  for (; n >= 1024 && unit < units.length - 1; unit++) n /= 1024;
  return `${unit && n < 1000 ? rough.format(n) : Math.round(n)} ${units[unit]}`;
}

export function duration(ms) {
  if (ms < 0) return none;
  if (ms < 1000) return `${Math.round(ms)} ms`;
  const s = Math.floor(ms / 1000);
  if (s < 120) return `${s} s`;
  if (s < 2 * 3600) return `${Math.floor(s / 60)} min`;
  return s < 2 * 86400 ? `${Math.floor(s / 3600)} h` : `${number(Math.floor(s / 86400))} days`;
}

// localTime is like 2030-01-31T17:45:00.000, in the browser's zone, or "" if ms is beyond year 9999.
export function localTime(ms) {
  const shifted = new Date(ms - new Date(ms).getTimezoneOffset() * 60_000);
  return shifted.getUTCFullYear() <= 9999 ? shifted.toISOString().slice(0, -1) : "";
}

export const clock = ms => localTime(ms).slice(11, 19);

export function time(ms) {
  if (Number(ms) < 0) return none;
  return localTime(Number(ms)).replace("T", " ") || `${ms} ms`;
}

// indentJSON returns null unless text is a JSON object or array. It keeps every token as it is written, as parsing
// would round large numbers.
export function indentJSON(text) {
  const maxDepth = 20;
  try {
    if (!/^\s*[[{]/.test(text)) return null;
    JSON.parse(text);
  } catch {
    return null;
  }
  let depth = 0;
  const newLine = () => "\n" + "  ".repeat(Math.min(depth, maxDepth));
  return text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\[\s*]|\{\s*}|[[\]{},:]|\s+/g, token => {
    switch (token) {
      case "{": case "[": depth++; return token + newLine();
      case "}": case "]": depth--; return newLine() + token;
      case ",": return token + newLine();
      case ":": return ": ";
      default: return token.trim();
    }
  });
}
