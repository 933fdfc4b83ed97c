// Conveniences only: every page and form works without this script.
const root = document.documentElement;

addEventListener("DOMContentLoaded", () => {
  document.querySelector("form[data-send]")?.submit();

  document.getElementById("theme").addEventListener("click", () => {
    const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    localStorage.theme = root.dataset.theme = dark ? "light" : "dark";
  });

  for (const label of document.querySelectorAll("[data-clock]")) {
    label.textContent = new Date(label.dataset.clock).toLocaleTimeString([], { timeStyle: "short", hourCycle: "h23" });
  }
  for (const time of document.querySelectorAll("time")) {
    time.title = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "long" });
  }
});

addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.select();
    search.focus();
  }
});

// Before the first paint, so that the other theme does not flash.
root.dataset.theme = localStorage.theme ?? "";
