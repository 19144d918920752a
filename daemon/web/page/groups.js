// Skipped items, grouped by the pattern of their errors.

// piecesOf cuts an error into its pattern's fixed words, at the even places, and its values, at the odd ones.
function piecesOf({error, pattern}) {
  const [first, ...words] = pattern.split('…'), pieces = [first];
  let at = first.length;
  words.forEach((fixed, i) => {
    const end = i === words.length - 1 ? error.length - fixed.length : error.indexOf(fixed, at + 1);
    pieces.push(error.slice(at, end), fixed);
    at = end + fixed.length;
  });
  return pieces;
}

// group returns the groups, the largest first. In a group's pieces, a value that differs among its items is null.
export function group(items) {
  const groups = new Map();
  for (const item of items) {
    const {step, pattern} = item, pieces = piecesOf(item), key = JSON.stringify([step, pattern]);
    if (!groups.has(key)) groups.set(key, {key, step, pattern, pieces, items: []});
    const found = groups.get(key);
    found.pieces = found.pieces.map((piece, i) => piece === pieces[i] ? piece : null);
    found.items.push(item);
  }
  return [...groups.values()].sort((a, b) => b.items.length - a.items.length);
}

export const bytesOf = item => item.origin.data
  ? Uint8Array.from(atob(item.origin.data), c => c.charCodeAt(0))
  : new TextEncoder().encode(item.data);
