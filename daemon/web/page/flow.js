// Steps drawn as a flow, from left to right.
//
// A shape is {width, up, down, draw(x, y)}. It is drawn from x along the line y, and reaches up and down
// from that line.
import {h} from './dom.js';
import {brief, plural, sentence, took} from './format.js';
import {stateOf} from './parts.js';

const nodeWidth = 180, nodeHeight = 66, gap = 36, lane = 22, inset = 22, letter = 7;
const endings = ['end', 'fail', 'stop'];

// flow draws the steps of a job. With a run, given as {steps, selected, select}, they are buttons that
// show how far each has come.
export function flow(steps, run) {
  const row = (caption, list) => list.length > 0 && h('div.row', caption && h('h3', caption), picture(sequence(list, run)));
  const known = new Set(namesOf(steps));
  return h('div.flow.scroll',
    row('', steps.filter(step => !step.on_failure)),
    row('On failure', steps.filter(step => step.on_failure)),
    row(steps.length ? 'No longer in the job' : '', (run?.steps ?? []).filter(step => !known.has(step.name)).map(({name}) => ({name}))));
}

const namesOf = steps => steps.flatMap(step => [step.name, ...namesOf(step.parallel?.flat() ?? [])]);

const picture = shape => h('svg', {width: shape.width + 12, height: shape.up + shape.down + 12}, shape.draw(4, shape.up + 6));

const line = (d, look = 'edge') => h(`path.${look}`, {d});
const label = (x, y, text) => h('text', {x, y}, text);
const arrow = (from, to, y) => [line(`M${from} ${y}H${to - 6}`), line(`M${to} ${y}l-7 -4v8z`, 'tip')];
const routesOf = step => Object.entries(step.next ?? {});
const outcomeText = outcome => outcome === '*' ? 'otherwise' : outcome;

// sequence joins steps by arrows. A route that jumps ahead or loops back takes a lane above them.
function sequence(steps, run) {
  const shapes = steps.map(step => withEndings(step, step.parallel ? branches(step, run) : node(step, run)));
  const jumps = [], joints = [], starts = [];
  let width = 0;
  steps.forEach((step, from) => {
    const byTarget = Map.groupBy(routesOf(step), ([, target]) => steps.findIndex(other => other.name === target));
    const textOf = to => byTarget.get(to)?.map(([outcome]) => outcome === '*' && routesOf(step).length === 1 ? '' : outcomeText(outcome)).join(', ');
    for (const to of byTarget.keys()) if (to >= 0 && to !== from + 1) jumps.push({from, to, text: textOf(to)});
    starts.push(width);
    width += shapes[from].width;
    if (from === steps.length - 1) return;
    const text = textOf(from + 1) ?? '', length = gap + text.length * letter;
    if (byTarget.has(from + 1) || !step.next?.['*']) joints.push({at: width, length, text});
    width += length;
  });
  jumps.sort((a, b) => Math.abs(a.to - a.from) - Math.abs(b.to - b.from));
  const top = Math.max(0, ...shapes.map(shape => shape.up));

  function drawJump(x, y, {from, to, text}, index) {
    const ahead = to > from, turn = ahead ? 8 : -8, level = y - top - lane * (index + 1), side = 20 + index % 5 * 12;
    const centre = i => x + starts[i] + shapes[i].width / 2;
    const [leave, enter] = [centre(from) + (to < from ? -side : side), centre(to) + (to < from ? side : -side)];
    const end = y - shapes[to].up;
    return [
      line(`M${leave} ${y - shapes[from].up}V${level + 8}q0 -8 ${turn} -8H${enter - turn}q${turn} 0 ${turn} 8V${end - 6}`, ahead ? 'edge' : 'edge.loop'),
      line(`M${enter} ${end}l-4 -7h8z`, 'tip'),
      label((leave + enter) / 2, level - 5, ahead ? text : `↺ ${text}`),
    ];
  }
  return {
    width,
    up: top + (jumps.length && jumps.length * lane + 14),
    down: Math.max(0, ...shapes.map(shape => shape.down)),
    draw: (x, y) => [
      joints.map(({at, length, text}) => [arrow(x + at, x + at + length, y), label(x + at + length / 2 - 2, y - 7, text)]),
      jumps.map((jump, index) => drawJump(x, y, jump, index)),
      shapes.map((shape, i) => shape.draw(x + starts[i], y)),
    ],
  };
}

// withEndings writes the routes that end the run under their step.
function withEndings(step, shape) {
  const texts = routesOf(step).filter(([, to]) => endings.includes(to)).map(([outcome, to]) => `${outcomeText(outcome)} → ${to}`);
  return {
    ...shape,
    down: shape.down + texts.length * 18,
    draw: (x, y) => [shape.draw(x, y), texts.map((text, i) => label(x + shape.width / 2, y + shape.down + 18 * (i + 1) - 1, text))],
  };
}

function branches(step, run) {
  const rows = step.parallel.map(branch => sequence(branch, run));
  const width = Math.max(nodeWidth, ...rows.map(row => row.width)) + 4 * inset;
  const height = rows.reduce((sum, row) => sum + row.up + row.down + 12, 28);
  function draw(x, y) {
    let top = y - height / 2 + 28;
    return [
      h('rect.frame', {x, y: y - height / 2, width, height, rx: 12}),
      label(x + width / 2, y - height / 2 + 18, `${step.name} · in parallel${step.conditional ? ' · if' : ''}`),
      rows.map(row => {
        const level = top + row.up, start = x + 2 * inset;
        top = level + row.down + 12;
        return [
          line(`M${x} ${y}h${inset - 4}V${level}`), arrow(x + inset - 4, start, level),
          line(`M${start + row.width} ${level}H${x + width - inset + 4}V${y}H${x + width}`),
          row.draw(start, level),
        ];
      }),
    ];
  }
  return {width, up: height / 2, down: height / 2, draw};
}

function node(step, run) {
  const record = run?.steps.find(record => record.name === step.name);
  const content = [
    h('strong', h('span', step.name), step.conditional && h('em', {title: 'Runs only if its condition holds'}, 'if')),
    h('small', summary(step, record, run)),
    record?.status === 'RUNNING' && h('progress', {value: fractionOf(record), 'aria-hidden': 'true'}),
  ];
  const look = `node.${stateOf(record ?? {})}${step.partitioned ? '.stacked' : ''}`;
  const box = run
    ? h(`button.${look}`, {type: 'button', title: step.name, 'aria-pressed': String(run.selected === step.name), onclick: () => run.select(step.name)}, content)
    : h(`div.${look}`, {title: step.name}, content);
  return {
    width: nodeWidth, up: nodeHeight / 2, down: nodeHeight / 2,
    draw: (x, y) => h('foreignObject', {x, y: y - nodeHeight / 2, width: nodeWidth, height: nodeHeight, 'data-key': step.name}, box),
  };
}

function summary(step, record, run) {
  if (!run) return step.partitioned ? 'Once per partition' : 'Step';
  if (!record) return 'Not run';
  const size = record.partitions ? plural(record.partitions.length, 'part') : record.read ? `${brief(record.read)} read` : took(record);
  return `${sentence(stateOf(record))} · ${size}`;
}

// fractionOf is undefined while the size of the input is not known.
export function fractionOf({status, fraction, partitions}) {
  if (status === 'COMPLETED') return 1;
  return partitions ? partitions.reduce((sum, part) => sum + (fractionOf(part) ?? 0), 0) / partitions.length : fraction;
}
