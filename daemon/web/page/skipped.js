// A job's skipped items. The list is read on request only, because a search may go through all of them.
import {call, isGoing, oneJob, total} from './api.js';
import {h} from './dom.js';
import {count, plural} from './format.js';
import {group} from './groups.js';
import {isText, itemDetails} from './item.js';
import {jobHeading} from './job.js';
import {jobLink, runLink, skippedLink} from './links.js';
import {ago, button, empty, notice, tabs} from './parts.js';
import {replayButtons} from './replay.js';

const pageSize = 500, groupsAtOnce = 20, itemsAtFirst = 3, itemsAtOnce = 50;

export function skippedView({job: name, query}, redraw) {
  const filter = {run: query.run, match: query.match};
  const opened = new Set(), shown = new Map();
  let job, replay, items = [], groups = [], next;
  // A read is due while wanted is set: of the first page again, or of the one that follows.
  let wanted = 'first';

  const want = page => () => {
    wanted = page;
    dispatchEvent(new Event('changed'));
  };
  const changing = change => () => {
    change();
    redraw();
  };
  const more = (key, from, by) => changing(() => shown.set(key, from + by));

  function acted(run) {
    replay = run;
    wanted = 'first';
  }

  async function load() {
    job = await oneJob(name);
    if (replay && isGoing(replay)) {
      replay = await call('status', name, {run: replay.id});
      if (!isGoing(replay)) wanted = 'first';
    }
    const due = wanted;
    wanted = undefined;
    if (!due) return;
    try {
      await read(due === 'next' ? next : undefined);
    } catch (error) {
      wanted ??= due;
      throw error;
    }
  }

  async function read(after) {
    const page = job.run ? await call('skipped', name, {...filter, resolved: Boolean(query.resolved), patterns: true, after, limit: pageSize}) : {items: []};
    items = after ? items.concat(page.items) : page.items;
    groups = group(items);
    next = page.next;
  }

  function itemRow(item) {
    const open = opened.has(item.id), toggle = changing(() => opened.delete(item.id) || opened.add(item.id));
    return h('li', {'data-key': item.id},
      h('button.item', {type: 'button', 'aria-expanded': String(open), onclick: toggle},
        h('span.where', item.origin.where),
        h('code', isText(item) ? item.data.slice(0, 160) : `${plural(item.size, 'byte')}, not text`),
        item.resolved_by ? h('span.badge.completed', item.resolved_by === 'dismissed' ? 'Dismissed' : 'Resolved') : ago(item.at)),
      open && itemDetails(name, item, !item.resolved_by && replayButtons(name, 'this item', {id: item.id, step: item.step}, acted)));
  }

  function groupCard(found) {
    const limit = shown.get(found.key) ?? itemsAtFirst, hidden = found.items.length - limit;
    const selection = {...filter, step: found.step, pattern: found.pattern};
    return h('section.card.group', {'data-key': found.key},
      h('header',
        h('span.tally', count(found.items.length)),
        h('div.cause', h('h2', found.pieces.map(piece => piece ?? h('span.varies', {title: 'Differs from item to item'}, '…'))), h('small', `Step ${found.step}`)),
        found.items.some(item => !item.resolved_by) && h('div.actions', replayButtons(name, 'this group', selection, acted))),
      h('ul', found.items.slice(0, limit).map(itemRow)),
      hidden > 0 && h('footer', button(`Show ${count(Math.min(hidden, itemsAtOnce))} more`, more(found.key, limit, itemsAtOnce), 'quiet', {'data-key': 'more'})));
  }

  function draw() {
    const limit = shown.get('groups') ?? groupsAtOnce, tally = `${plural(items.length, 'item')} in ${plural(groups.length, 'group')}`;
    return [
      jobHeading(job),
      tabs(name, 'Skipped items'),
      h('div.toolbar', search(name, query), h('div.actions', button('Refresh', want('first')),
        items.some(item => !item.resolved_by) && replayButtons(name, 'all', filter, acted, 'primary'))),
      h('div.report', {role: 'status'}, replay && report(replay)),
      items.length > 0 && h('p.coverage.muted',
        next ? [`The groups cover only the items loaded so far: ${tally}. `, button('Load more', want('next'), 'quiet')] : `${tally}, by error`),
      items.length === 0 && h('section.card', filter.match || filter.run
        ? empty('No such items', 'No skipped item fits this search.')
        : empty('Nothing to repair', 'This job has no unresolved skipped items.')),
      groups.slice(0, limit).map(groupCard),
      groups.length > limit && button('Show more groups', more('groups', limit, groupsAtOnce)),
    ];
  }

  return {
    trail: [[name, jobLink(name)], ['Skipped items']],
    get pace() {
      return replay && isGoing(replay) ? 500 : undefined;
    },
    load, draw,
  };
}

function search(job, query) {
  function onsubmit(event) {
    event.preventDefault();
    location.hash = skippedLink(job, {run: query.run, ...Object.fromEntries(new FormData(event.target))});
  }
  return h('form.search', {role: 'search', onsubmit},
    h('input', {type: 'search', name: 'match', value: query.match, placeholder: 'Search errors, positions and bytes', 'aria-label': 'Search'}),
    h('label.check', h('input', {type: 'checkbox', name: 'resolved', checked: Boolean(query.resolved), onchange: event => event.target.form.requestSubmit()}), 'With resolved'),
    query.run && h('a.chip', {href: skippedLink(job, {...query, run: ''}), title: 'Show the items of all runs'}, `Run ${query.run} ✕`));
}

function report(run) {
  const again = total(run, 'skipped');
  const text = run.error ?? `${plural(total(run, 'read') - again, 'item')} passed${again ? `, and ${count(again)} failed again` : ''}.`;
  const tone = run.error ? 'bad' : again ? 'warn' : isGoing(run) ? 'running' : 'completed';
  return notice(tone, `Replay ${run.status.toLowerCase()}`, [text, ' ', h('a', {href: runLink(run.job, run.id)}, 'Open the run')]);
}
