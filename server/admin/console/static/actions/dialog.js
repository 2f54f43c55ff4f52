// The dialog that every action goes through: fields, then a preview, then the change itself.
//
// The button that applies exists only while a preview of exactly these fields is shown. It never
// takes the focus by itself, so a second Enter cannot confirm what nobody has read.

import { h, update } from "../lib/dom.js";
import { percent, sentence } from "../lib/format.js";
import { refresh } from "../lib/poll.js";
import { button, hint, notice } from "../lib/widgets.js";

// openDialog shows an action, which has:
//
//   title
//   fields              inputs from fields.js, if any
//   isReady             whether the fields are filled in enough to preview at once
//   preview(values, call)  returns {content, confirm}, where confirm labels the button that applies, if any
//   apply(values, call)    returns {content, next}, where next is {label, open} for a dialog that may follow
//   ifUnfinished        what to say if apply fails
//
// The values are those of the fields that are not empty. A call is {signal, onProgress}.
export function openDialog(action) {
  closeDialog();
  new ActionDialog(action).open();
}

export function closeDialog() {
  document.querySelector("dialog[open]")?.close();
}

class ActionDialog {
  constructor(action) {
    this.action = action;
    this.running = new AbortController();
    this.isApplying = false;

    this.fields = h("fieldset", { oninput: () => this.showFields() }, action.fields);
    this.outcome = h("div", { class: "outcome", role: "status", tabindex: -1 });
    this.buttons = h("footer", {});
    this.buttons.addEventListener("click", ignoreSecondClick, { capture: true });
    const onsubmit = (event) => {
      event.preventDefault();
      this.preview();
    };
    this.form = h("form", { onsubmit }, h("h2", {}, action.title), this.fields, this.outcome, this.buttons);
    this.element = h("dialog", { "aria-label": action.title }, this.form);
    this.element.oncancel = (event) => {
      if (this.isApplying) {
        event.preventDefault();
      }
    };
    this.element.onclose = () => {
      // A browser may close the dialog regardless. Only Stop leaves a change half done.
      if (!this.isApplying) {
        this.running.abort();
      }
      this.element.remove();
    };
  }

  open() {
    document.body.append(this.element);
    this.showFields();
    this.element.showModal();
    if (this.action.isReady) {
      this.preview();
    }
  }

  showFields() {
    this.running.abort();
    this.show([], this.closeButton("Cancel"), previewButton());
  }

  async preview() {
    const values = Object.fromEntries(
      [...new FormData(this.form)].map(([name, text]) => [name, text.trim()]).filter(([, text]) => text),
    );
    const call = this.startCall("Looking…", this.closeButton("Cancel"));
    try {
      const { content, confirm } = await this.action.preview(values, call);
      call.signal.throwIfAborted();
      const applyButton = confirm && button(confirm, () => this.apply(values), { class: "confirm" });
      this.show([content, confirm && hint("Nothing has been changed yet.")], this.closeButton("Cancel"), applyButton);
    } catch (error) {
      if (!call.signal.aborted) {
        this.show(notice("critical", sentence(error.message)), this.closeButton("Cancel"), previewButton());
      }
    }
  }

  async apply(values) {
    const call = this.startCall(
      "Working…",
      button("Stop", () => this.running.abort()),
    );
    this.isApplying = true;
    this.fields.disabled = true;
    try {
      const { content, next } = await this.action.apply(values, call);
      this.fields.hidden = true;
      this.show(content, next && button(next.label, next.open), this.closeButton("Done", { class: "primary" }));
    } catch (error) {
      const text = call.signal.aborted ? "Stopped." : sentence(error.message);
      this.show(notice("critical", text, this.action.ifUnfinished), this.closeButton("Close"), previewButton());
    }
    this.isApplying = false;
    this.fields.disabled = false;
    refresh();
  }

  startCall(text, stopButton) {
    this.running.abort();
    this.running = new AbortController();
    const bar = h("progress", { "aria-label": text });
    const label = hint(text);
    this.show([label, bar], stopButton);
    this.outcome.focus();
    const onProgress = ({ done, total }) => {
      if (total > 0) {
        bar.value = done / total;
        update(label, `${text} ${percent(done, total)}`);
      }
    };
    return { signal: this.running.signal, onProgress };
  }

  show(content, ...buttons) {
    const hadFocus = this.buttons.contains(document.activeElement);
    this.outcome.replaceChildren(...[content].flat(Infinity).filter(Boolean));
    this.buttons.replaceChildren(...buttons.filter(Boolean));
    if (hadFocus) {
      this.outcome.focus();
    }
  }

  closeButton(text, attributes) {
    return button(text, () => this.element.close(), attributes);
  }
}

// The buttons change after a click, so the second click of a double click would hit another one.
function ignoreSecondClick(event) {
  if (event.detail > 1) {
    event.preventDefault();
    event.stopPropagation();
  }
}

function previewButton() {
  return h("button", { class: "primary" }, "Preview");
}
