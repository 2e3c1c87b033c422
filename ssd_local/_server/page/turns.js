// One message of the conversation: what is sent of it, and how it is shown.

import { rendered } from "./markdown.js";

const template = document.querySelector("#turn").content.firstElementChild;

function articleFor(role, label) {
  const article = template.cloneNode(true);
  article.className = role;
  article.setAttribute("aria-label", label);
  return article;
}

export const isPicture = ({ part }) => part.type === "image_url";

export function chipFor(attachment) {
  const chip = document.createElement("li");
  if (isPicture(attachment)) {
    chip.append(Object.assign(new Image(), { src: attachment.part.image_url.url, alt: "" }));
  }
  chip.append(attachment.name);
  return chip;
}

export class Question {
  article = articleFor("user", "You");

  constructor(text, attachments) {
    Object.assign(this, { text, attachments });
    this.article.querySelector(".files").append(...attachments.map(chipFor));
    this.article.querySelector(".text").textContent = text;
  }

  message(takesPictures) {
    const pictures = takesPictures
      ? this.attachments.filter(isPicture).map(({ part }) => part)
      : [];
    const texts = [...this.attachments.map(({ part }) => part.text), this.text].filter(Boolean);
    return { role: "user", content: [...pictures, { type: "text", text: texts.join("\n\n") }] };
  }
}

export class Answer {
  text = "";
  thinking = "";
  note = "";

  constructor(model) {
    this.model = model;
    this.article = articleFor("assistant", model);
  }

  get isEmpty() {
    return !this.text && !this.thinking;
  }

  add({ choices: [{ delta, finish_reason }], ssd_local: stats }) {
    this.text += delta.content ?? "";
    this.thinking += delta.reasoning_content ?? "";
    if (stats) {
      const pace = `${stats.generated_tokens} tokens, ${
        stats.tokens_per_second.toFixed(1)
      } a second`;
      this.note = finish_reason === "length" ? `${pace}, cut at the limit` : pace;
    }
  }

  draw() {
    const [thinking, text, footer] = this.article.querySelectorAll(
      ":scope > :is(details, .text, footer)",
    );
    thinking.hidden = !this.thinking;
    thinking.querySelector("p").textContent = this.thinking;
    text.replaceChildren(rendered(this.text));
    footer.textContent = this.note && `${this.model}: ${this.note}`;
  }

  message() {
    return {
      role: "assistant",
      content: this.text,
      ...(this.thinking && { reasoning_content: this.thinking }),
    };
  }
}
