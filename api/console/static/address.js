// All that a view shows is in its address, as in #/records?topic=orders&partition=2.

// query leaves out the parameters that are empty or false.
export function query(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value != null && value !== "" && value !== false);
  return given.length ? `?${new URLSearchParams(given.map(([name, value]) => [name, value === true ? 1 : value]))}` : "";
}

export const address = (page, parameters = {}) => `#/${page}${query(parameters)}`;

export function here() {
  const [, page, rest] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { page, parameters: Object.fromEntries(new URLSearchParams(rest)) };
}

// changed is the present address with some parameters changed.
export function changed(changes) {
  const { page, parameters } = here();
  return address(page, { ...parameters, ...changes });
}

// refine moves to another address of the same page, and leaves its form as it is.
export function refine(parameters, { remember = false } = {}) {
  const next = address(here().page, parameters);
  history[remember && next !== location.hash ? "pushState" : "replaceState"](null, "", next);
  dispatchEvent(new Event("refine"));
}
