// Talking to the server, and noticing when it is gone.

import { state, update } from "./store.js";

const BODY_BYTES = 32 * 2 ** 20;
export const PATIENCE = { timeout: 5000 }; // for what is asked again and again

export async function request(path, { body, method = body ? "POST" : "GET", timeout } = {}) {
  const headers = { "Content-Type": "application/json" };
  const token = sessionStorage.getItem("token");
  // A header holds bytes, so any other letter goes as UTF-8.
  if (token) headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}`;
  const asked = Date.now();
  let response;
  try {
    response = await fetch(`/api/${path}`, { method, headers, body: JSON.stringify(body), signal: timeout && AbortSignal.timeout(timeout) });
  } catch {
    update({ lost: state.lost ?? asked });
    throw Object.assign(new Error("The server did not answer, so that was not done."), { status: 0 });
  }
  if (state.lost) update({ lost: null });
  if (response.ok) return response;
  if (response.status === 401 && token === sessionStorage.getItem("token")) update({ locked: token ? "wrong" : "needed" });
  const detail = await response.json().then((answer) => answer.detail[0], () => null);
  throw Object.assign(new Error(detail?.msg ?? `The server failed, with status ${response.status}.`), { status: response.status });
}

export const call = async (path, options) => (await request(path, options)).json();
export const post = (path, body) => call(path, { body });
export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export function encoded(files) {
  if (files.reduce((sum, file) => sum + file.size, 0) > 0.74 * BODY_BYTES) {
    throw new Error(`${files[0].name} is too large: the page takes 23 MiB. The command line takes more.`);
  }
  const read = (file) =>
    new Promise((resolve, reject) => {
      const reader = new FileReader();
      reader.onload = () => resolve({ name: file.name, content: reader.result.split("base64,")[1] ?? "" });
      reader.onerror = () => reject(new Error(`${file.name} could not be read.`));
      reader.readAsDataURL(file);
    });
  return Promise.all(files.map(read));
}
