// Light or dark: as the system says, unless the reader chose otherwise.

import { part } from "./dom.js";

const STORED = "leasefence.theme";

export function enableTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const usual = () => (system.matches ? "dark" : "light");
  const other = () => ((localStorage.getItem(STORED) ?? usual()) === "dark" ? "light" : "dark");
  const show = () => {
    document.documentElement.dataset.theme = localStorage.getItem(STORED) ?? "";
    part("theme").textContent = other() === "dark" ? "Dark" : "Light";
  };
  part("theme").addEventListener("click", () => {
    if (other() === usual()) localStorage.removeItem(STORED);
    else localStorage.setItem(STORED, other());
    show();
  });
  system.addEventListener("change", show);
  show();
}
