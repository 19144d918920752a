// One run: its flow, its throughput and the details of a step.
import {allJobs, call, isGoing, total} from './api.js';
import {h} from './dom.js';
import {flow, fractionOf} from './flow.js';
import {brief, count, moment, plural, sentence, took} from './format.js';
import {jobLink, skippedLink} from './links.js';
import {runButtons} from './operate.js';
import {badge, button, card, empty, facts, heading, notice, table, tiles, values} from './parts.js';
import {Meter, averageRate, averages, plot} from './plot.js';

const partitionsAtOnce = 50;

export function runView({job: name, run: id}, redraw) {
  const meter = new Meter();
  let run, steps, chosen, partitionsShown = partitionsAtOnce;

  function select(step) {
    chosen = step;
    redraw();
  }

  function showMore() {
    partitionsShown += partitionsAtOnce;
    redraw();
  }

  function draw() {
    const retrying = run.steps.filter(step => step.retrying), selected = chosen ?? mostTelling(run.steps)?.name;
    const step = run.steps.find(step => step.name === selected);
    return [
      heading([run.kind ? `${sentence(run.kind)} of ${name}` : name, badge({status: run.status, retrying: retrying.length})], about(run), runButtons(run)),
      notice('bad', 'Error', run.error),
      retrying.map(step => notice('warn', `Retrying ${step.name}`, step.retrying)),
      tiles(
        ['Read', count(total(run, 'read'))], ['Written', count(total(run, 'written'))], ['Filtered', count(total(run, 'filtered'))],
        ['Skipped', skippedCount(run, total(run, 'skipped'))],
        isGoing(run) ? ['Lag', count(total(run, 'lag'))] : ['Commits', count(total(run, 'commits'))], ['Time', took(run)]),
      card('Flow', 'Choose a step for its details', flow(run.kind ? [] : steps, {steps: run.steps, selected, select})),
      h('div.pair',
        h('div.stack', throughput(run, meter), runValues(run)),
        selected && stepCard(run, selected, step)),
      step?.partitions && partitions(step, partitionsShown, showMore),
    ];
  }

  return {
    trail: [[name, jobLink(name)], [id]],
    get pace() {
      return run && isGoing(run) ? 1000 : undefined;
    },
    async load() {
      const watching = run?.status === 'RUNNING';
      steps ??= (await allJobs()).find(job => job.name === name)?.steps ?? [];
      run = await call('status', name, {run: id});
      if (watching || run.status === 'RUNNING') meter.add(total(run, 'read'));
    },
    draw,
  };
}

const mostTelling = steps =>
  steps.find(step => step.status === 'FAILED') ?? steps.findLast(step => step.status === 'RUNNING') ?? steps.find(step => step.read) ?? steps[0];

const about = run => [
  run.started && `Started ${moment(run.started)}`,
  run.by && `by ${run.by}`,
  run.attempts > 1 && `attempt ${run.attempts}`,
  run.outcome !== run.status && run.outcome && `outcome ${run.outcome}`,
  run.interrupted && 'interrupted',
].filter(Boolean).join(' · ');

// The items that fail again in a replay stay with the runs that first skipped them.
const skippedCount = (run, n) => n ? h('a', {href: skippedLink(run.job, {run: !run.kind && run.id, resolved: !run.kind && 'on'})}, count(n)) : '0';

function throughput(run, meter) {
  const sampled = meter.points, live = sampled.length > 1, points = live ? sampled : averages(run.steps);
  const aside = live && run.status === 'RUNNING' ? `${brief(sampled.at(-1).rate)} items a second` : live ? 'Items a second, while watched' : 'Items a second, each step’s average';
  return points.length ? card('Throughput', aside, plot(points)) : card('Throughput', '', empty('No items', 'This run has not committed any.'));
}

function runValues(run) {
  const shown = [values('Parameters', run.params), values('Job context', run.context)].filter(Boolean);
  return shown.length > 0 && h('section.card', h('div.body', shown));
}

function progress(step) {
  const fraction = fractionOf(step);
  return step.status === 'RUNNING' && fraction !== undefined &&
    h('span.meter', h('progress', {value: fraction, 'aria-label': `Progress of ${step.name}`}), `${Math.floor(fraction * 100)}%`);
}

function stepCard(run, name, step) {
  if (!step) return card(`Step ${name}`, '', empty('Not run', 'The run has not reached this step, or has passed over it.'));
  return card(`Step ${name}`, badge(step), h('div.body',
    notice('bad', 'Error', step.error),
    facts([
      ['Progress', progress(step)],
      ['Outcome', step.outcome !== step.status && step.outcome],
      ['Read', step.read && count(step.read)],
      ['Of which', step.read && [`${count(step.written)} written · ${count(step.filtered)} filtered · `, skippedCount(run, step.skipped), ' skipped']],
      ['Position', step.position],
      ['Lag', step.lag && plural(step.lag, 'item')],
      ['Commits', count(step.commits)],
      ['Average rate', averageRate(step) && `${brief(averageRate(step))} items a second`],
      ['Started', step.started && moment(step.started)],
      ['Time', took(step)],
    ]),
    values('Result', step.result), values('Step context', step.context)));
}

const partitionColumns = [
  {title: 'Partition', look: 'main', cell: part => [h('code', part.name), h('small.trouble.bad', part.error ?? part.retrying)]},
  {title: 'Status', cell: badge},
  {title: 'Progress', look: 'roomy', cell: progress},
  {title: 'Written', look: 'number', cell: part => count(part.written)},
  {title: 'Skipped', look: 'number roomy', cell: part => count(part.skipped)},
  {title: 'Took', look: 'number roomy', cell: took},
];

function partitions(step, shown, showMore) {
  const open = step.partitions.filter(part => part.status !== 'COMPLETED'), done = step.partitions.filter(part => part.status === 'COMPLETED');
  return card('Partitions', `${count(done.length)} of ${count(step.partitions.length)} completed`,
    table(partitionColumns, [...open, ...done].slice(0, shown), part => part.name),
    step.partitions.length > shown && h('footer', button('Show more', showMore)));
}
