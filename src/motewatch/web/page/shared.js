// Talking to the server, and building elements. Text from files only ever becomes text nodes.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export async function request(path, body) {
  const headers = { "Content-Type": "application/json" };
  if (sessionStorage.token) headers.Authorization = `Bearer ${sessionStorage.token}`;
  const response = await fetch(`/api/${path}`, body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers });
  if (response.status === 401) byId("sign-in").hidden = false;
  if (!response.ok) throw new Error((await response.json()).detail[0].msg);
  return response;
}

export const call = async (path, body) => (await request(path, body)).json();

export function showError(error) {
  byId("error").textContent = error ? `Error: ${error.message}` : "";
  byId("error").hidden = !error;
}

export function on(id, type, action) {
  byId(id).addEventListener(type, async (event) => {
    if (type === "submit") event.preventDefault();
    showError(null);
    try {
      await action(event);
    } catch (error) {
      showError(error);
    }
  });
}

// The chosen file, as the API takes it. The input is cleared, so that the same file can be chosen again.
export async function chosenFile(input) {
  const [file] = input.files;
  const url = await new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onload: () => resolve(reader.result), onerror: () => reject(reader.error) });
    reader.readAsDataURL(file);
  });
  input.value = "";
  return { name: file.name, content: url.split(",")[1] ?? "" };
}
