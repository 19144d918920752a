// The throughput of a run. The service keeps no series, so the page samples one while it watches.
import {elapsed, brief, span} from './format.js';
import {h} from './dom.js';

const maxSamples = 300;

export class Meter {
  #samples = [];

  add(count) {
    this.#samples = [...this.#samples.slice(-maxSamples), {time: Date.now(), count}];
  }

  // points has the rate up to each sample. It spans three of them, because counts move a chunk at a time.
  get points() {
    return this.#samples.slice(1).map(({time, count}, i) => {
      const earlier = this.#samples[Math.max(i - 2, 0)];
      return {time, rate: Math.max(count - earlier.count, 0) * 1000 / Math.max(time - earlier.time, 1)};
    });
  }
}

export const averageRate = step => step.read * 1000 / Math.max(elapsed(step) ?? Infinity, 1);

// averages stands in for samples: at each moment, the sum of the average rates of the steps then going.
export function averages(steps) {
  const spans = steps.filter(step => step.read && elapsed(step) !== undefined)
    .map(step => ({from: Date.parse(step.started), to: Date.parse(step.started) + Math.max(elapsed(step), 1), rate: averageRate(step)}));
  const times = [...new Set(spans.flatMap(({from, to}) => [from, to]))].sort((a, b) => a - b);
  return times.slice(1).flatMap((end, i) => {
    const rate = spans.filter(({from, to}) => from < end && end <= to).reduce((sum, span) => sum + span.rate, 0);
    return [{time: times[i], rate}, {time: end, rate}];
  });
}

// ceiling rounds the top of the axis up to a number that is easy to halve.
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 3, 4, 6, 8, 10].find(factor => factor * power >= value);
}

export function plot(points) {
  const peak = Math.max(...points.map(point => point.rate)), top = ceiling(Math.max(peak * 1.05, 1));
  const first = points[0].time, length = Math.max(points.at(-1).time - first, 1);
  const path = points.map(({time, rate}) => `${(time - first) / length * 100} ${100 - rate / top * 100}`).join('L');
  return h('div.plot', {role: 'img', 'aria-label': `Items read a second, at most ${brief(peak)}`},
    h('div.rates', [top, top / 2, 0].map(rate => h('span', brief(rate)))),
    h('svg', {viewBox: '0 0 100 100', preserveAspectRatio: 'none'},
      h('path.grid', {d: 'M0 0H100M0 50H100M0 100H100'}),
      h('path.area', {d: `M0 100L${path}V100z`}),
      h('path.curve', {d: `M${path}`})),
    h('div.times', h('span', new Date(first).toLocaleTimeString()), h('span', `+ ${span(length)}`)));
}
