// A list of sequences. A short one takes a line. A long one is a reply that opens, with its answer
// and its mark above it, and its thought folded.

const MOST_TOKENS_IN_LINE = 48;

function readSequence([tokens, model, count, mark, shares, kept, note, answer, parts, divergences]) {
  const nats = (list, i) => -list[i] / 1000;
  const [length = tokens.length, thoughtLength = 0, thoughtEnd = 0, forcedStart = 0, forcedEnd = 0] = parts ?? [];
  return {
    tokens: tokens.map((index, i) => ({
      text: data.samples.tokens[index][0],
      id: data.samples.tokens[index][1],
      logprob: nats(model, i),
      share: nats(shares || model, i),
      kept: kept ? nats(kept, i) : 0,
      isForced: i >= forcedStart && i < forcedEnd,
      divergence: divergences?.[i] && readDivergence(divergences[i]),
    })),
    count,
    correct: mark ? mark === 2 : null,
    note,
    answer,
    length,
    thoughtLength,
    thoughtEnd, // An index into `tokens`, which may lack the middle of the sequence.
  };
}

const countTokens = (count) => `${count.toLocaleString("en")} token${count === 1 ? "" : "s"}`;

function tokenElement({ text, logprob, id, isForced, divergence }, cell, scale, isInLine = false) {
  const span = element("span", "token", isInLine ? visibleText(text) : text);
  span.style.setProperty("--depth", id < 0 ? 0 : Math.min(1, -logprob / 12));
  if (id >= 0) span.title = `token ${id}: ${logprob.toFixed(2)} nats${isForced ? ", forced" : ""}`;
  span.classList.toggle("forced", isForced);
  span.classList.toggle("left-out", id < 0);
  addDivergence(span, divergence, cell.comparison?.other, scale);
  return span;
}

function textElement(tokens, cell, scale) {
  const text = element("div", "reply");
  for (const token of tokens) text.append(tokenElement(token, cell, scale));
  return text;
}

function markElements({ count, correct, note, answer }) {
  return [
    correct !== null && element("span", `badge ${correct ? "right" : "wrong"}`, correct ? "✓ right" : "✗ wrong"),
    answer && element("span", "badge", `answer: ${answer}`),
    count > 1 && element("span", "badge", `× ${count}`),
    note && element("span", "badge", note),
  ].filter(Boolean);
}

const logprobOf = ({ tokens }) => tokens.reduce((sum, token) => sum + token.logprob, 0).toFixed(2);

// Its content is made when it is first opened, since a set may hold very many tokens.
function foldedElement(className, heading, makeContent, isOpen = false) {
  const details = element("details", className);
  details.appendChild(element("summary")).append(...heading);
  const fill = () => details.children.length === 1 && details.append(...makeContent());
  details.addEventListener("toggle", fill);
  if (isOpen) {
    details.open = true;
    fill();
  }
  return details;
}

function replyElement(sequence, cell, scale, isOpen) {
  const { tokens, length, thoughtLength, thoughtEnd } = sequence;
  const afterThought = tokens.slice(thoughtEnd);
  const lastWords = afterThought.slice(-12).map((token) => token.text).join("");
  const heading = [
    ...markElements(sequence),
    element("span", "score", `${countTokens(length)}, ${logprobOf(sequence)} nats`),
    element("span", "last-words", `…${lastWords}`),
  ];
  const thought = () => [textElement(tokens.slice(0, thoughtEnd), cell, scale)];
  const content = () => [
    ...(thoughtEnd ? [foldedElement("thought", [`A thought of ${countTokens(thoughtLength)}`], thought)] : []),
    textElement(afterThought, cell, scale),
  ];
  return foldedElement("long", heading, content, isOpen);
}

function showSequences(list, sequences, cell, scale) {
  const areLong = sequences.some(({ length }) => length > MOST_TOKENS_IN_LINE);
  list.classList.toggle("replies", areLong);
  list.replaceChildren();
  sequences.forEach((sequence, i) => {
    const item = list.appendChild(element("li"));
    if (areLong) {
      item.append(replyElement(sequence, cell, scale, i === 0));
      return;
    }
    item.append(...sequence.tokens.map((token) => tokenElement(token, cell, scale, true)));
    item.append(element("span", "score", logprobOf(sequence)), ...markElements(sequence));
  });
}
