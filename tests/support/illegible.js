// Lists the page's texts that cannot be read, each with the reason. It runs as the body of a function.
const [width] = arguments;
const channels = (colour) => [...colour.match(/[\d.]+/g).map(Number), 1].slice(0, 4);

function background(element) {
  const under = element.parentElement ? background(element.parentElement) : [255, 255, 255];
  const own = channels(getComputedStyle(element).backgroundColor);
  return under.map((value, place) => own[3] * own[place] + (1 - own[3]) * value);
}

function luminance(colour) {
  const [r, g, b] = colour.map((value) => (value <= 10.3 ? value / 255 / 12.92 : ((value / 255 + 0.055) / 1.055) ** 2.4));
  return 0.2126 * r + 0.7152 * g + 0.0722 * b;
}

const found = [];
const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
while (walker.nextNode()) {
  const text = walker.currentNode;
  const element = text.parentElement;
  if (!text.data.trim() || !element.checkVisibility() || element.closest("svg, :disabled")) continue;
  const say = (reason) => found.push(`${reason}: ${text.data.trim().slice(0, 40)}`);
  const [dark, light] = [channels(getComputedStyle(element).color), background(element)].map(luminance).sort((a, b) => a - b);
  if ((light + 0.05) / (dark + 0.05) < 4.5) say("faint");
  const range = new Range();
  range.selectNode(text);
  const { left, right } = range.getBoundingClientRect();
  let box = element;
  while (getComputedStyle(box).display === "inline") box = box.parentElement;
  if (right > box.getBoundingClientRect().right + 5) say("outside its box"); // a space may hang over
  else if (left < 0 || right > width) say("off the screen");
}
return found;
