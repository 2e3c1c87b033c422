// Calls the server's own routes, and asks for its key if it has one.

const KEY = "ssd-local key";
const dialog = document.querySelector("#key");

function askForKey(wasWrong) {
  const [form, label, input] = dialog.querySelectorAll("form, label, input");
  if (wasWrong) {
    label.textContent = "That key is wrong. Give the one that the server was started with.";
  }
  input.value = "";
  dialog.showModal();
  return new Promise((resolve, reject) => {
    form.onsubmit = (event) => {
      event.preventDefault();
      sessionStorage.setItem(KEY, input.value.trim());
      dialog.close();
      resolve();
    };
    dialog.oncancel = () =>
      reject(new Error("This server needs its API key. Try again, and give it."));
  });
}

async function call(path, options = {}) {
  for (;;) {
    const key = sessionStorage.getItem(KEY);
    const headers = key ? { Authorization: `Bearer ${key}` } : {};
    const response = await fetch(path, { ...options, headers }).catch((error) => {
      throw error instanceof TypeError
        ? new Error("The server does not answer. Start it again.")
        : error;
    });
    if (response.ok) return response;
    if (response.status !== 401) {
      const body = await response.json().catch(() => null);
      throw new Error(
        body?.error?.message ?? `The server answered ${response.status}. See its log.`,
      );
    }
    await askForKey(key !== null);
  }
}

export async function chatModels() {
  const { data } = await (await call("v1/models")).json();
  return data.map(({ id, ssd_local }) => ({ id, ...ssd_local })).filter(({ kind }) =>
    kind === "chat"
  );
}

// The server reads the file as it would for its terminal, and gives a part of a message.
export async function partFor(file) {
  const query = new URLSearchParams({ name: file.name });
  return (await call(`attachment?${query}`, { method: "POST", body: file })).json();
}

export async function* replyEvents(model, messages, signal) {
  const request = { model, messages, stream: true, stream_options: { include_speculation: true } };
  const response = await call("v1/chat/completions", {
    method: "POST",
    body: JSON.stringify(request),
    signal,
  });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let unfinished = "";;) {
    const { value, done } = await reader.read();
    if (done) throw new Error("The server stopped during the reply. Start it again.");
    const lines = (unfinished + value).split("\n");
    unfinished = lines.pop();
    for (const line of lines.filter((line) => line.startsWith("data: "))) {
      if (line === "data: [DONE]") return;
      const event = JSON.parse(line.slice("data: ".length));
      if (event.error) throw new Error(event.error.message);
      yield event;
    }
  }
}
