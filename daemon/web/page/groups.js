// Skipped items, grouped by the shape of their errors.

// A quoted value, or a number that is not part of a word.
const variable = /("(?:[^"\\]|\\.)*"|(?<!\w)'[^']*'|`[^`]*`|(?<![\w.])-?\d+(?:[.:\-]\d+)*(?!\w))/;

// Split by that pattern, an error has its fixed words at the even places and its values at the odd ones.
const keyOf = (item, pieces) => JSON.stringify([item.step, pieces.filter((_, i) => i % 2 === 0)]);

// group returns the groups, the largest first. In a group's pieces, a value that differs among its items is null.
export function group(items) {
  const groups = new Map();
  for (const item of items) {
    const pieces = item.error.split(variable), key = keyOf(item, pieces);
    if (!groups.has(key)) groups.set(key, {key, step: item.step, pieces, items: []});
    const found = groups.get(key);
    found.pieces = found.pieces.map((piece, i) => piece === pieces[i] ? piece : null);
    found.items.push(item);
  }
  return [...groups.values()].sort((a, b) => b.items.length - a.items.length);
}

export const bytesOf = item => item.origin.data
  ? Uint8Array.from(atob(item.origin.data), c => c.charCodeAt(0))
  : new TextEncoder().encode(item.data);

// selectorOf finds the match that comes closest to a group, since the service selects by a piece of text:
// of the stretches that all its errors share, the one that takes the fewest strays from other groups.
export function selectorOf({step, pieces, items}, all) {
  const members = new Set(items);
  const others = all.filter(item => item.step === step && !item.resolved_by && !members.has(item));
  const stretches = pieces.reduce((list, piece) => piece === null ? [...list, ''] : list.with(-1, list.at(-1) + piece), ['']);
  const takes = (item, match) => [item.error, item.origin.where, item.data || atob(item.origin.data ?? '')].some(text => text.includes(match));
  return stretches.map(match => ({match, strays: others.filter(item => takes(item, match)).length}))
    .sort((a, b) => a.strays - b.strays || b.match.length - a.match.length)[0];
}
