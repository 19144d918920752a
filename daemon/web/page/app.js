// Shows the view that the address names, and keeps it up to date while the page is visible.
//
// A view is {trail, load(), draw(), pace}, where pace is the pause between loads.
import {describeService} from './api.js';
import {h, render} from './dom.js';
import {jobView} from './job.js';
import {jobsView} from './jobs.js';
import {parseLink} from './links.js';
import {notice} from './parts.js';
import {runView} from './run.js';
import {skippedView} from './skipped.js';

const usualPace = 2000;
const main = document.querySelector('main');
const region = id => document.getElementById(id);

let view, loaded, timer, loading, dueAgain;

function route() {
  const place = parseLink(location.hash), before = view?.trail;
  const open = !place.job ? jobsView : place.run ? runView : place.section === 'skipped' ? skippedView : jobView;
  view = open(place, redraw);
  loaded = false;
  const trail = [['Jobs', '#/'], ...view.trail];
  document.title = [...trail.map(([label]) => label).reverse(), 'batchd'].join(' · ');
  render(region('trail'), trail.map(([label, href]) => href ? h('a', {href}, label) : h('span', {'aria-current': 'page'}, label)));
  // Another page or search of the same view leaves the focus where it is.
  if (before && String(before) !== String(view.trail)) {
    render(main);
    main.focus({preventScroll: true});
    scrollTo(0, 0);
  }
  refresh();
}

function redraw() {
  if (!loaded) return;
  const hadFocus = main.contains(document.activeElement);
  render(main, view.draw());
  if (hadFocus && !main.contains(document.activeElement)) main.focus({preventScroll: true});
}

// refresh runs one load of a view at a time, so that a slow answer never replaces a later one.
async function refresh() {
  clearTimeout(timer);
  if (document.hidden) return;
  if ((dueAgain = loading === view)) return;
  const current = loading = view;
  const [service, content] = await Promise.allSettled([describeService(), current.load()]);
  if (current !== view) return;
  loading = undefined;
  loaded ||= content.status === 'fulfilled';
  if (service.value) render(region('service'), about(service.value));
  render(region('trouble'),
    notice('warn', 'Not ready', service.value?.not_ready),
    notice('bad', loaded ? 'Not up to date' : 'Cannot show this', content.reason?.message));
  timer = setTimeout(refresh, dueAgain ? 0 : view.pace ?? usualPace);
  redraw();
}

const about = ({namespace, version, has_token}) => [
  h('span.muted.roomy', [namespace !== 'batchd' && namespace, version].filter(Boolean).join(' · ')),
  h('a.roomy', {href: 'metrics'}, 'Metrics'),
  has_token && h('form', {method: 'post', action: 'sign-out'}, h('button.quiet', 'Sign out')),
];

addEventListener('hashchange', route);
addEventListener('changed', refresh);
document.addEventListener('visibilitychange', refresh);
route();
