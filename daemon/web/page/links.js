// The addresses of the views. They are fragments, so the server needs to know only one page.

function link(parts, query = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return `#/jobs/${parts.map(encodeURIComponent).join('/')}${search && '?'}${search}`;
}

export const jobLink = (job, query) => link([job], query);
export const runLink = (job, run) => link([job, 'runs', run]);
export const skippedLink = (job, query) => link([job, 'skipped'], query);

export function parseLink(hash) {
  const [path, search] = hash.split('?');
  const [, , job, section, run] = path.split('/').map(decodeURIComponent);
  return {job, section, run, query: Object.fromEntries(new URLSearchParams(search))};
}
