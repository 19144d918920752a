// The pieces that several views share.
import {h} from './dom.js';
import {moment, relative, sentence, valueText} from './format.js';
import {jobLink, skippedLink} from './links.js';

// stateOf is a status, where a run that waits for an outage to pass counts as one of its own.
export const stateOf = ({status, retrying}) => retrying ? 'retrying' : status?.toLowerCase() ?? 'idle';

export const badge = record => h(`span.badge.${stateOf(record)}`, record.status ? sentence(stateOf(record)) : 'Never run');

export const ago = time => time ? h('time', {datetime: time, title: moment(time)}, relative(time)) : '–';

export const button = (label, onclick, look = 'plain', attributes = {}) =>
  h(`button.${look}`, {type: 'button', 'data-key': label, onclick, ...attributes}, label);

export const notice = (tone, title, text) =>
  text && h(`div.notice.${tone}`, {'data-key': title}, h('strong', title), h('span', text));

export const empty = (title, text) => h('div.empty', h('strong', title), h('p', text));

export const heading = (title, detail, ...actions) =>
  h('div.heading', h('div', h('h1', title), h('p.muted', detail)), h('div.actions', actions));

export const card = (title, aside, ...content) =>
  h('section.card', {'data-key': title}, h('header', h('h2', title), h('span.muted', aside)), content);

export const tiles = (...entries) =>
  h('dl.tiles', entries.map(([label, value]) => h('div', h('dt', label), h('dd', value))));

// facts lists the entries that have a value.
export const facts = entries =>
  h('dl.facts', entries.filter(([, value]) => value).map(([label, value]) => [h('dt', label), h('dd', value)]));

// values shows a context, a result or parameters.
export function values(title, named) {
  const entries = Object.entries(named ?? {}).map(([name, value]) => [name, h('code', valueText(value, 2))]);
  return entries.length > 0 && h('div.values', {'data-key': title}, h('h3', title), facts(entries));
}

// table takes columns as {title, cell, look}, where look is the class of the column's cells.
export const table = (columns, rows, key) =>
  h('div.scroll', h('table',
    h('thead', h('tr', columns.map(({title, look}) => h('th', {scope: 'col', class: look}, title)))),
    h('tbody', rows.map(row => h('tr', {'data-key': key(row)}, columns.map(({cell, look}) => h('td', {class: look}, cell(row))))))));

export function tabs(job, current) {
  const tab = (label, href) => h('a', {href, 'aria-current': label === current && 'page'}, label);
  return h('nav.tabs', {'aria-label': 'Job'}, tab('Runs', jobLink(job)), tab('Skipped items', skippedLink(job)));
}

export const triggersOf = job => job.defined ? job.triggers?.join(' · ') ?? 'Started on request' : 'Not loaded';
