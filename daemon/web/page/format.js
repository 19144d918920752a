const grouped = new Intl.NumberFormat('en');
const compact = new Intl.NumberFormat('en', {notation: 'compact', maximumSignificantDigits: 3});

export const count = n => grouped.format(n ?? 0);
export const brief = n => compact.format(n);
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;
export const sentence = text => text.charAt(0).toUpperCase() + text.slice(1).toLowerCase();

// span words a number of milliseconds in at most two units.
export function span(ms) {
  const s = Math.floor(ms / 1000);
  if (s < 1) return `${Math.max(Math.round(ms), 0)} ms`;
  if (s < 10) return `${(ms / 1000).toFixed(1)} s`;
  if (s < 60) return `${s} s`;
  if (s < 3600) return `${Math.floor(s / 60)} min ${s % 60} s`;
  if (s < 86400) return `${Math.floor(s / 3600)} h ${Math.floor(s / 60) % 60} min`;
  return `${Math.floor(s / 86400)} d ${Math.floor(s / 3600) % 24} h`;
}

export function relative(time) {
  const ms = Date.parse(time) - Date.now();
  const [size, unit] = [[864e5, 'd'], [36e5, 'h'], [6e4, 'min'], [1e3, 's']].find(([size]) => Math.abs(ms) >= size) ?? [];
  if (!size) return 'now';
  const amount = `${Math.floor(Math.abs(ms) / size)} ${unit}`;
  return ms < 0 ? `${amount} ago` : `in ${amount}`;
}

export const moment = time => new Date(time).toLocaleString(undefined, {dateStyle: 'medium', timeStyle: 'medium'});

// elapsed is how long a run or a step took, or has taken so far. It is undefined if that is not known.
export function elapsed({status, started, ended}) {
  const end = status === 'RUNNING' ? Date.now() : Date.parse(ended);
  return started && end ? end - Date.parse(started) : undefined;
}

export const took = record => elapsed(record) === undefined ? '–' : span(elapsed(record));

export const valueText = (value, indent) => typeof value === 'string' ? value : JSON.stringify(value, null, indent);

// hexDump lays bytes out 16 to a line, with their offsets and their printable characters.
export function hexDump(bytes) {
  const lines = [];
  for (let at = 0; at < bytes.length; at += 16) {
    const row = [...bytes.subarray(at, at + 16)];
    const hex = row.map(b => b.toString(16).padStart(2, '0')).join(' ');
    const text = row.map(b => b >= 32 && b < 127 ? String.fromCharCode(b) : '.').join('');
    lines.push(`${at.toString(16).padStart(6, '0')}  ${hex.padEnd(47)}  ${text}`);
  }
  return lines.join('\n');
}
