// One skipped item, opened.
import {h} from './dom.js';
import {count, hexDump, moment, plural, valueText} from './format.js';
import {bytesOf} from './groups.js';
import {runLink} from './links.js';
import {button, facts} from './parts.js';

const maxText = 20_000, maxHex = 2048;

// Control characters would be invisible as text.
export const isText = item => !item.origin.data && !/[\0-\x08\x0b\x0c\x0e-\x1f\x7f]/.test(item.data);

function content(item) {
  const [whole, limit] = isText(item) ? [item.data, maxText] : [bytesOf(item), maxHex];
  const start = whole.slice(0, limit);
  return [
    h('h3', `${plural(item.size, 'byte')}${isText(item) ? '' : ', in hex'}${whole.length > limit ? ', of which the start is shown' : ''}`),
    isText(item) ? h('pre.bytes', start) : h('pre.bytes.hex', hexDump(start)),
  ];
}

function download(item) {
  const href = URL.createObjectURL(new Blob([bytesOf(item)], {type: 'application/octet-stream'}));
  h('a', {href, download: `${item.id}.bin`}).click();
  URL.revokeObjectURL(href);
}

export function itemDetails(job, item, actions) {
  const {origin} = item, run = id => h('a.id', {href: runLink(job, id)}, id);
  const headers = Object.entries(origin.headers ?? {}).flatMap(([name, values]) => values.map(value => `${name}: ${value}`));
  return h('div.details',
    facts([
      ['Error', h('code', item.error)],
      ['Skipped', `${moment(item.at)}, in the ${item.phase} phase`],
      ['Run', run(item.run)],
      ['Partition', item.partition && valueText(item.partition)],
      ['Subject', origin.subject && h('code', origin.subject)],
      ['Published', origin.time && moment(origin.time)],
      ['File', origin.file && `${origin.file}${origin.line ? `, line ${count(origin.line)}` : ''}`],
      ['Headers', headers.length && h('code', headers.join('\n'))],
      ['Resolved by', item.resolved_by !== 'dismissed' && item.resolved_by && run(item.resolved_by)],
    ]),
    h('div.content', content(item), h('div.actions', actions, button('Download', () => download(item)))));
}
