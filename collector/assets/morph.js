// Makes an element match a newer copy of itself, and leaves alone what its reader is using.

/** What tells a node from its siblings. Those with one key are matched in order. */
function keyOf(node) {
  if (!(node instanceof Element)) return node.nodeName;
  const names = ["id", "data-key", "data-node", "name", "href", "value"];
  const name = names.find((name) => node.hasAttribute(name));
  return `${node.nodeName} ${name ? node.getAttribute(name) : node.classList[0]}`;
}

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(node, true);
}

/** A node that is moved loses the focus and the selection. */
function isInUse(node) {
  return node.contains(document.activeElement) || isSelected(node);
}

function comesAfter(node, sibling) {
  return sibling?.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_FOLLOWING;
}

/** An open menu closes when its options change, and a button may be saying "Copied". */
function isLeftAlone(element) {
  return element.matches("[data-keep], select:focus, button.copy");
}

/** Whether a fold is open is up to its reader. */
function morphAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
}

function morphChildren(old, fresh) {
  const spare = new Map();
  for (const child of old.childNodes) {
    const key = keyOf(child);
    if (spare.has(key)) spare.get(key).push(child);
    else spare.set(key, [child]);
  }
  const pairs = [...fresh.childNodes].map((child) => [spare.get(keyOf(child))?.shift(), child]);
  // A choice that has left the menu must not quietly turn into another, such as "Every finding".
  for (const child of [...spare.values()].flat()) {
    if (!(child instanceof HTMLOptionElement && child.selected)) child.remove();
  }

  let isCurrent = true;
  let next = old.firstChild;
  for (const [kept, child] of pairs) {
    // What is passed over is moved when its own turn comes.
    const stays = kept && (kept === next || (isInUse(kept) && comesAfter(kept, next)));
    if (stays) next = kept.nextSibling;
    else old.insertBefore(kept ?? child, next);
    if (kept) isCurrent = morph(kept, child) && isCurrent;
  }
  return isCurrent;
}

/** Returns false if some text is out of date, because it is selected. */
export function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return true;
  if (old instanceof Element) {
    if (isLeftAlone(old)) return true;
    morphAttributes(old, fresh);
    return morphChildren(old, fresh);
  }
  if (isSelected(old)) return old.data.trim() === fresh.data.trim();
  old.data = fresh.data;
  return true;
}
