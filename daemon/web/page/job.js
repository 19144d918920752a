// One job, with its history.
import {call, oneJob, total} from './api.js';
import {h} from './dom.js';
import {flow} from './flow.js';
import {count, relative, took, valueText} from './format.js';
import {jobLink, runLink} from './links.js';
import {startButton} from './operate.js';
import {ago, badge, card, empty, heading, notice, table, tabs, triggersOf} from './parts.js';

const pageSize = 25;

const describe = run => run.kind ?? Object.entries(run.params ?? {}).map(([name, value]) => `${name}=${valueText(value)}`).join('  ');

const columns = [
  {title: 'Run', look: 'main', cell: run => [
    h('a.id', {href: runLink(run.job, run.id)}, run.id),
    h('small.params', describe(run)),
    run.error && h('small.trouble.bad', run.error),
  ]},
  {title: 'Status', cell: run => badge({status: run.status, retrying: run.steps.some(step => step.retrying)})},
  {title: 'Started', look: 'roomy', cell: run => ago(run.started)},
  {title: 'Took', look: 'number roomy', cell: took},
  {title: 'Written', look: 'number roomy', cell: run => count(total(run, 'written'))},
  {title: 'Skipped', look: 'number roomy', cell: run => count(total(run, 'skipped'))},
];

export const jobHeading = (job, look) => [
  heading(job.name, [job.description && h('span.description', job.description), triggersOf(job), job.next && ` · next firing ${relative(job.next)}`], startButton(job, look)),
  notice('bad', 'Problem', job.problem),
];

export function jobView({job: name, query: {after}}) {
  let job, page;
  const pager = () => (after || page.next) && h('footer',
    after && h('a.plain', {href: jobLink(name), 'data-key': 'newest'}, 'Newest'),
    page.next && h('a.plain', {href: jobLink(name, {after: page.next}), 'data-key': 'older'}, 'Older'));
  return {
    trail: [[name]],
    async load() {
      job = await oneJob(name);
      page = job.run ? await call('runs', name, {after, limit: pageSize}) : {runs: []};
    },
    draw: () => [
      jobHeading(job, 'primary'),
      tabs(name, 'Runs'),
      job.steps && card('Flow', '', flow(job.steps)),
      card('History', after ? 'Older runs' : 'Newest first',
        page.runs.length ? table(columns, page.runs, run => run.id) : empty('No runs', 'The runs of this job will be listed here.'),
        pager()),
    ],
  };
}
