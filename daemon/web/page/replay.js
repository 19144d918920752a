// Replaying and dismissing skipped items.
import {call} from './api.js';
import {ask, toast} from './dialog.js';
import {h} from './dom.js';
import {plural} from './format.js';
import {button, empty, notice, table} from './parts.js';

// scopeOf says in words what a filter takes, which may be more than the page has loaded.
function scopeOf({id, run, step, match, pattern}) {
  if (id) return 'This one item.';
  return ['Every unresolved item', step && [' of step ', h('code', step)], run && [' in run ', h('code', run)],
    pattern && [' whose error has the form ', h('code.chip', pattern), match && ', and'],
    match ? [' whose error, position or bytes contain ', h('code.chip', match)] : !step && !run && ' of this job', '.'];
}

const sampleColumns = [
  {title: 'Item', cell: sample => sample.where},
  {title: 'Result', look: 'main', cell: ({error, filtered, after}) =>
    h('code', {class: error && 'bad'}, error ?? (filtered ? 'Filtered out' : JSON.stringify(after)?.slice(0, 1000)))},
];

async function dryRun(job, filter) {
  toast('Trying the first items…');
  const {previews = []} = await call('replay', job, {...filter, dry_run: true});
  toast('');
  ask({title: 'Dry run', wide: true, content: [
    h('p.muted', 'What the processors make of the first items now. Nothing is written, so the writer may still refuse some.'),
    previews.map(({step, error, samples}) => [
      h('h3', `Step ${step}`), notice('bad', 'Error', error), table(sampleColumns, samples ?? [], sample => sample.where),
    ]),
    previews.length === 0 && empty('No items', 'They have all been resolved.'),
  ]});
}

// replayButtons acts on the items of a filter. done is given the replay's run, or nothing after a dismissal.
export function replayButtons(job, what, filter, done, look) {
  const confirm = (action, consequence, request) => () => ask({
    title: `${action} ${what}?`, action, look: request.dismiss ? 'danger' : 'primary',
    content: [h('p', scopeOf(filter)), h('p.muted', consequence)],
    async submit() {
      const reply = await call('replay', job, {...filter, ...request, by: 'page'});
      if (request.dismiss) toast(`${plural(reply.dismissed ?? 0, 'item')} dismissed`);
      done(reply.run);
    },
  });
  const preview = () => dryRun(job, filter).catch(error => toast(error.message));
  const named = (label, onclick, look) => button(what === 'all' ? `${label} all` : label, onclick, look, {'aria-label': `${label} ${what}`});
  return [
    named('Dismiss', confirm('Dismiss', 'Dismissed items count as resolved, and can never be replayed.', {dismiss: true})),
    named('Dry run', preview),
    named('Replay', confirm('Replay', 'Items go through their step as it is defined now. Those that pass are resolved.', {}), look),
  ];
}
