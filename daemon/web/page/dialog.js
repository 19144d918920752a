import {h, render} from './dom.js';
import {button, notice} from './parts.js';

// ask opens a modal form. It stays open, with the error, if submit throws; without submit it only informs.
export function ask({title, content, action, look = 'primary', submit, wide}) {
  const failure = h('div.failure', {role: 'alert'});
  let busy = false;
  async function onsubmit(event) {
    event.preventDefault();
    if (busy) return;
    dialog.ariaBusy = busy = true;
    try {
      await submit(new FormData(event.target));
      dialog.close();
      dispatchEvent(new Event('changed'));
    } catch (error) {
      render(failure, notice('bad', 'Refused', error.message));
    }
    dialog.ariaBusy = busy = false;
  }
  const dialog = h('dialog', {'aria-label': title, class: wide && 'wide', onclose: () => dialog.remove()},
    h('form', {onsubmit}, h('h2', submit ? {} : {tabindex: -1, autofocus: true}, title), content, failure,
      h('div.actions', button(submit ? 'Cancel' : 'Close', () => dialog.close()), submit && h(`button.${look}`, action))));
  document.body.append(dialog);
  dialog.showModal();
}

let fading;

export function toast(text) {
  const region = document.getElementById('toast');
  render(region, text && h('p', text));
  clearTimeout(fading);
  fading = setTimeout(() => render(region), 6000);
}
