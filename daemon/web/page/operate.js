// Starting, stopping and abandoning runs.
import {call, canResume, isGoing} from './api.js';
import {ask} from './dialog.js';
import {h} from './dom.js';
import {runLink} from './links.js';
import {button} from './parts.js';

// Numbers are typed as text, which keeps their digits.
const inputs = {
  int: {inputmode: 'numeric', pattern: '[+\\-]?\\d+', title: 'A whole number'},
  number: {inputmode: 'decimal'},
  date: {type: 'date'},
  time: {type: 'datetime-local', step: 1},
  duration: {placeholder: '90s, 12h or 30d'},
};

function paramField(param) {
  const common = {name: `param.${param.name}`, required: param.required};
  const input = param.type === 'bool'
    ? h('select', common, ['', 'true', 'false'].map(value => h('option', value)))
    : h('input', {...common, autocomplete: 'off', spellcheck: 'false', ...inputs[param.type]});
  const hints = [
    param.type === 'time' ? 'time, in your zone' : param.type,
    param.required ? 'required' : `default: ${param.default ?? 'empty'}`,
    !param.identifying && 'not identifying',
  ];
  return h('label.field', param.name, input, h('small', hints.filter(Boolean).join(' · ')));
}

// paramsOf leaves empty fields out, so that the service fills in their defaults.
function paramsOf(form, params) {
  const given = params.map(param => [param, form.get(`param.${param.name}`)]).filter(([, text]) => text !== '');
  return Object.fromEntries(given.map(([{name, type}, text]) => [name, type === 'time' ? new Date(text).toISOString() : text]));
}

async function start(job, request) {
  const run = await call('start', job, {...request, by: 'page'});
  location.hash = runLink(job, run.id);
}

export function startButton({name, defined, params = []}, look) {
  const open = () => ask({
    title: `Start ${name}`, action: 'Start',
    content: [
      h('p.muted', 'An unfinished run with the same parameters resumes where it left off.'),
      params.map(paramField),
      params.some(param => param.identifying) &&
        h('label.check', h('input', {type: 'checkbox', name: 'again'}), 'Run again if these parameters have already finished'),
    ],
    submit: form => start(name, {params: paramsOf(form, params), again: form.has('again')}),
  });
  return defined && button('Start', open, look, {'aria-label': `Start ${name}`});
}

const resume = run => ask({
  title: `Resume ${run.job}`, action: 'Resume',
  content: [
    h('p.muted', 'The run goes on from its last commit.'),
    h('label.field', 'Bad items to set aside', h('input', {name: 'skip', type: 'number', min: 0, value: '0'}),
      h('small', 'Beyond the skip limit, for this attempt only.')),
  ],
  submit: form => start(run.job, {run: run.id, skip: Number(form.get('skip'))}),
});

const end = (verb, action, run, consequence) => ask({
  title: `${action} this run of ${run.job}?`, action, look: 'danger',
  content: h('p.muted', consequence),
  submit: () => call(verb, run.job, {run: run.id}),
});

export function runButtons(run) {
  if (isGoing(run)) {
    return button('Stop', () => end('stop', 'Stop', run, 'It finishes the chunk in hand, and then waits until it is resumed.'));
  }
  return canResume(run) && [
    button('Abandon', () => end('abandon', 'Abandon', run, 'It can never be resumed. What it has written stays.')),
    button('Resume', () => resume(run), 'primary'),
  ];
}
