// Builds and updates the page. A string always becomes a text node, and never markup.

// h makes an element. An attribute that is a function is an event handler, such as onclick.
// Children may be nested in arrays. An attribute or a child that is false, null or undefined is left out.
export function h(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") {
      element[name] = value;
    } else if (isPresent(value)) {
      element.setAttribute(name, value === true ? "" : value);
    }
  }
  element.append(...children.flat(Infinity).filter(isPresent));
  return element;
}

function isPresent(value) {
  return value !== false && value !== null && value !== undefined;
}

// update makes an element show these children. It changes only what differs, so that a refresh does
// not take away the focus or the selection. Of event handlers it carries over only onclick.
export function update(element, ...children) {
  updateChildren(element, h("div", {}, children));
}

function updateChildren(shown, wanted) {
  const wantedNodes = [...wanted.childNodes];
  wantedNodes.forEach((node, i) => {
    const old = shown.childNodes[i];
    if (!old) {
      shown.append(node);
    } else if (old.nodeName !== node.nodeName) {
      old.replaceWith(node);
    } else if (node instanceof Element) {
      updateAttributes(old, node);
      updateChildren(old, node);
    } else if (old.data !== node.data) {
      old.data = node.data;
    }
  });
  while (shown.childNodes.length > wantedNodes.length) {
    shown.lastChild.remove();
  }
}

function updateAttributes(shown, wanted) {
  for (const name of shown.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) {
      shown.removeAttribute(name);
    }
  }
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) !== value) {
      shown.setAttribute(name, value);
    }
  }
  shown.onclick = wanted.onclick;
}
