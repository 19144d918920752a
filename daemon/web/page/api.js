// call asks the service, and throws its refusal. Paths are relative, for the sake of a proxy's prefix.
export async function call(verb, job, body = {}) {
  const path = job ? `api/${verb}/${encodeURIComponent(job)}` : `api/${verb}`;
  return request(path, {method: 'POST', headers: {'Content-Type': 'application/json'}, body: JSON.stringify(body)});
}

export const describeService = () => request('api/service');

async function request(path, options) {
  const response = await fetch(path, {...options, signal: AbortSignal.timeout(120_000)}).catch(() => {
    throw new Error('batchd does not answer');
  });
  if (response.status === 401) location.reload();
  if (response.headers.get('Content-Type') !== 'application/json') throw new Error(`The answer was HTTP ${response.status}`);
  const reply = JSON.parse(await response.text(), keepDigits);
  if (!response.ok) throw new Error(reply.error);
  return reply;
}

// keepDigits spares 9007199254740993 and 1.10 from being shown as other numbers.
function keepDigits(_, value, context) {
  return typeof value === 'number' && context && context.source !== String(value) ? JSON.rawJSON(context.source) : value;
}

export async function allJobs() {
  const jobs = [];
  for (let after = ''; after !== undefined;) {
    const page = await call('jobs', '', {after});
    jobs.push(...page.jobs);
    after = page.next;
  }
  return jobs;
}

export async function oneJob(name) {
  const job = (await allJobs()).find(job => job.name === name);
  if (!job) throw new Error(`There is no job named ${name}`);
  return job;
}

export const isGoing = run => run.status === 'RUNNING' || run.status === 'QUEUED';
export const canResume = run => run.status === 'FAILED' || run.status === 'STOPPED';

// total adds up a count of a run's steps.
export const total = (run, count) => run.steps.reduce((sum, step) => sum + (step[count] ?? 0), 0);
