// The list of jobs.
import {allJobs, isGoing} from './api.js';
import {h} from './dom.js';
import {count, plural, took} from './format.js';
import {jobLink, runLink} from './links.js';
import {startButton} from './operate.js';
import {ago, badge, empty, heading, table, tiles, triggersOf} from './parts.js';

const troubleOf = job => job.problem || job.retrying || job.status === 'FAILED' && (job.error ?? 'The run failed');

const columns = [
  {title: 'Job', look: 'main', cell: job => [
    h('a.name', {href: jobLink(job.name)}, job.name),
    job.description && h('small.description', job.description),
    h('small.triggers', triggersOf(job)),
    troubleOf(job) && h(`small.trouble.${job.retrying && !job.problem ? 'warn' : 'bad'}`, troubleOf(job)),
  ]},
  {title: 'Newest run', cell: job => job.run ? h('a.bare', {href: runLink(job.name, job.run)}, badge(job)) : badge(job)},
  {title: 'Started', look: 'roomy', cell: job => ago(job.started)},
  {title: 'Took', look: 'number roomy', cell: took},
  {title: 'Lag', look: 'number', cell: job => isGoing(job) || job.backlogs ? count(job.lag) : '–'},
  {title: 'Next firing', look: 'roomy', cell: job => ago(job.next)},
  {title: h('span.unseen', 'Actions'), look: 'number roomy', cell: job => startButton(job)},
];

export function jobsView() {
  let jobs;
  const sum = of => count(jobs.reduce((sum, job) => sum + Number(of(job)), 0));
  return {
    trail: [],
    async load() {
      jobs = await allJobs();
    },
    draw: () => [
      heading('Jobs', `${plural(jobs.length, 'job')} in this service`),
      tiles(
        ['Running', sum(job => job.status === 'RUNNING')],
        ['Need attention', sum(job => Boolean(troubleOf(job)))],
        ['Items behind', sum(job => job.lag)],
        ['Next firing', ago(jobs.map(job => job.next).filter(Boolean).sort((a, b) => Date.parse(a) - Date.parse(b))[0])]),
      h('section.card', jobs.length
        ? table(columns, jobs, job => job.name)
        : empty('No jobs yet', 'Put a .yaml file in the folder that batchd serves, and it appears here.')),
    ],
  };
}
