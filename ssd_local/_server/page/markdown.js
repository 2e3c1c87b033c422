// Turns a reply's Markdown into elements that can run nothing and fetch nothing.

const { DOMPurify, marked } = globalThis;

const parser = new marked.Marked({
  // A model's HTML is shown as the text that it is.
  tokenizer: { html() {}, tag() {} },
  renderer: {
    image({ href, text }) {
      return this.link({ href, text, tokens: [{ type: "text", text: text || "picture" }] });
    },
    checkbox: ({ checked }) => (checked ? "☑ " : "☐ "),
  },
});

const ALLOWED = {
  ALLOWED_TAGS:
    "a blockquote br code del em h1 h2 h3 h4 h5 h6 hr li ol p pre strong table tbody td th thead tr ul"
      .split(" "),
  ALLOWED_ATTR: ["align", "href", "start"],
  ADD_URI_SAFE_ATTR: ["align", "start"],
  ALLOWED_URI_REGEXP: /^(https?|mailto):/i,
  RETURN_DOM_FRAGMENT: true,
};

export function rendered(markdown) {
  let fragment;
  try {
    fragment = DOMPurify.sanitize(parser.parse(markdown), ALLOWED);
  } catch { // Very deep nesting overflows the parser's stack.
    return Object.assign(document.createElement("pre"), { textContent: markdown });
  }
  for (const link of fragment.querySelectorAll("a[href]")) {
    Object.assign(link, { target: "_blank", rel: "noopener noreferrer", title: link.href });
  }
  return fragment;
}
