// The conversation and its controls.

import * as api from "./api.js";
import * as speculation from "./speculation.js";
import { Answer, chipFor, isPicture, Question } from "./turns.js";

// Drawing takes a core from the model, so it is done only this often.
const DRAWING_MS = 100;

const page = Object.fromEntries(
  [...document.querySelectorAll("[id]")].map((each) => [each.id, each]),
);
let turns = []; // Questions and answers alternate.
let attachments = [];
let uploads = Promise.resolve();
let replying = null; // This aborts the reply that is under way.

// Shows any error, and clears the last one.
const reporting = (action) => async (event) => {
  page.error.textContent = "";
  try {
    await action(event);
  } catch (error) {
    page.error.textContent = error.message;
  }
};

function update() {
  page.send.disabled = page.clear.disabled = replying !== null;
  page.retry.disabled = replying !== null || turns.length === 0;
  page.stop.disabled = replying === null;
  page.log.ariaBusy = String(replying !== null);
  page.attachments.replaceChildren(...attachments.map(removableChipFor));
}

function removableChipFor(attachment) {
  const chip = chipFor(attachment);
  const button = Object.assign(document.createElement("button"), {
    type: "button",
    textContent: "×",
  });
  button.ariaLabel = `Remove ${attachment.name}`;
  button.onclick = () => {
    attachments = attachments.filter((each) => each !== attachment);
    update();
    page.message.focus();
  };
  chip.append(button);
  return chip;
}

function show(shown) {
  turns = shown;
  page.log.replaceChildren(...turns.map(({ article }) => article));
  page.log.scrollTop = page.log.scrollHeight;
}

// A reader who has scrolled up stays where they are.
function following(elements, change) {
  const atTheEnd = elements.filter((each) =>
    each.scrollHeight - each.scrollTop - each.clientHeight < 40
  );
  change();
  for (const each of atTheEnd) each.scrollTop = each.scrollHeight;
}

async function chosenModel() {
  const chosen = page.model.value;
  const models = await api.chatModels();
  page.model.replaceChildren(...models.map(({ id }) => new Option(id, id, false, id === chosen)));
  if (models.length === 0) throw new Error("No model here writes text. Serve one with -m.");
  return models[page.model.selectedIndex];
}

// Returns whether there is an answer. If not, the conversation is as it was.
async function answer(asked) {
  const before = turns;
  replying = new AbortController();
  update();
  let reply = null;
  const draw = () =>
    following([page.log, page.tokens], () => {
      reply?.draw();
      speculation.draw();
    });
  const drawing = setInterval(draw, DRAWING_MS);
  try {
    const model = await chosenModel();
    const isBlind = !model.takes_pictures &&
      asked.some((turn) => turn.attachments?.some(isPicture));
    const remark = isBlind ? `${model.id} takes no pictures, so it sees only the text.` : "";
    reply = new Answer(model.id);
    show([...asked, reply]);
    speculation.clear();
    page.status.textContent = model.loaded ? "Reading…" : `Loading ${model.id}…`;
    const messages = asked.map((turn) => turn.message(model.takes_pictures));
    for await (const event of api.replyEvents(model.id, messages, replying.signal)) {
      reply.add(event);
      if (event.speculation) speculation.add(event.speculation);
      if (event.ssd_local) speculation.addTotals(event.ssd_local);
      page.status.textContent = reply.isEmpty && !reply.note ? "Reading…" : remark;
    }
  } catch (error) {
    const wasStopped = replying.signal.aborted;
    page.status.textContent = "";
    page.error.textContent = wasStopped ? "" : error.message;
    if (reply) reply.note = wasStopped ? "stopped" : "failed";
    if (!reply || reply.isEmpty) show(before);
  } finally {
    clearInterval(drawing);
    draw();
    replying = null;
    update();
  }
  return turns !== before;
}

async function send() {
  await uploads;
  const text = page.message.value;
  if (replying || !(text.trim() || attachments.length)) return;
  const question = new Question(text, attachments);
  [page.message.value, attachments] = ["", []];
  if (!(await answer([...turns, question]))) { // Nothing that was typed or attached is lost.
    page.message.value = [text, page.message.value].filter(Boolean).join("\n");
    attachments = [...question.attachments, ...attachments];
    update();
  }
}

function attach(files) {
  page.error.textContent = "";
  for (const file of files) {
    uploads = uploads.then(async () => {
      attachments.push({ name: file.name, part: await api.partFor(file) });
      update();
    }).catch((error) => page.error.append(`${file.name}: ${error.message} `));
  }
}

page.composer.onsubmit = reporting((event) => {
  event.preventDefault();
  page.message.focus();
  return send();
});
page.message.onkeydown = (event) => {
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
    event.preventDefault();
    page.composer.requestSubmit();
  }
};
page.retry.onclick = reporting(() => {
  page.message.focus();
  return answer(turns.slice(0, -1));
});
page.stop.onclick = () => {
  replying?.abort();
  page.message.focus();
};
document.onkeydown = (event) => {
  if (event.key === "Escape") replying?.abort();
};
page.clear.onclick = reporting(() => {
  show([]);
  speculation.clear();
  page.status.textContent = "";
  update();
  page.message.focus();
});

page.attach.onclick = () => page.files.click();
page.files.onchange = () => {
  attach([...page.files.files]);
  page.files.value = "";
};
// A word processor puts a picture of a copied text beside that text.
page.message.onpaste = ({ clipboardData }) => {
  if (!clipboardData.getData("text")) attach([...clipboardData.files]);
};
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  if (event.dataTransfer.files.length === 0) return;
  event.preventDefault();
  attach([...event.dataTransfer.files]);
};

await reporting(chosenModel)();
page.message.focus();
