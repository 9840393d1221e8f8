// Asks the broker that served the page. The routes and their answers are in ../views.go.
import { query } from "./address.js";

const defaultTimeoutMs = 45_000; // longer than the broker holds a long poll
const retryMs = 1000;
const refusedRetryMs = 60_000; // each refusal may be written to the audit log
const triesWhileBusy = 5;

// Problem is a refusal by the broker or, without a code, the lack of any answer.
export class Problem extends Error {
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

// get returns null if a long poll ended with no change.
export async function get(route, parameters, signal, timeoutMs = defaultTimeoutMs) {
  let response, text;
  try {
    // Relative URLs would inherit a user and password from the page's address, which fetch refuses.
    const url = new URL(`api/${route}${query(parameters)}`, location.origin + location.pathname);
    for (let tries = 1; ; tries++) {
      response = await fetch(url, { signal: AbortSignal.any([signal, AbortSignal.timeout(timeoutMs)]) });
      text = await response.text();
      if (response.status !== 429 || tries === triesWhileBusy) break;
      await pause(retryMs, signal);
    }
  } catch {
    throw new Problem("", "The broker does not answer.");
  }
  if (response.status === 204) return null;
  const body = response.headers.get("Content-Type")?.includes("json") ? JSON.parse(text) : null;
  if (response.ok && body) return body;
  throw new Problem(body?.code ?? `HTTP ${response.status}`, body?.message ?? text.slice(0, 500));
}

// pause ends after ms, but not while the tab is hidden, and at once when the signal aborts.
function pause(ms, signal) {
  return new Promise(resolve => {
    const over = new AbortController(), until = { signal: over.signal };
    const end = () => { over.abort(); clearTimeout(timer); resolve(); };
    const timer = setTimeout(() => document.hidden || end(), ms);
    document.addEventListener("visibilitychange", () => document.hidden || end(), until);
    signal.addEventListener("abort", end, until);
    if (signal.aborted) end();
  });
}

// poll asks again and again until the signal aborts. An answer with a tag is followed by a long poll if follow is set.
export async function poll({ route, parameters = {}, everyMs, follow = false, timeoutMs, signal }, onAnswer, onProblem) {
  let after;
  while (!signal.aborted) {
    let waitMs = everyMs;
    try {
      const answer = await get(route, { ...parameters, after }, signal, timeoutMs);
      if (signal.aborted) return;
      if (answer) onAnswer(answer);
      if (answer && follow) after = answer.tag;
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof Problem)) reportError(error);
      onProblem(error);
      after = undefined;
      waitMs = error.code?.endsWith("AUTHORIZATION_FAILED") ? refusedRetryMs : error.code ? Math.max(everyMs, retryMs) : retryMs;
    }
    await pause(waitMs, signal);
  }
}
