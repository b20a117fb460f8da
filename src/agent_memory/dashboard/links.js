// Follows the dashboard's own links as Back and Forward do. To load the page anew would take a second, and Streamlit's
// menu would leave an entry without the page's state in the history. On a phone the menu must still close itself.
window.followLink ??= (event) => {
  const link = event.target.closest(innerWidth > 768 ? '.am a, [data-testid="stSidebarNavLink"]' : ".am a");
  if (!link || event.button || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  event.stopPropagation();
  history.pushState({}, "", link.href);
  dispatchEvent(new PopStateEvent("popstate"));
  const list = link.closest(".pager") && link.closest('[class*="st-key-list-"]');
  if (!list) document.querySelector('[data-testid="stMain"]').scrollTo(0, 0);
  else if (list.getBoundingClientRect().top < parseFloat(getComputedStyle(list).scrollMarginTop)) list.scrollIntoView();
};
document.addEventListener("click", window.followLink, true);

// A click starts a new run while a refresh may still be running. The two share the page and the URL, so on a busy machine
// the refresh can win. Unless the user has done something since, go again. (`runner.fastReruns = false` would prevent the
// race, but can leave the whole page blank.)
window.keepPlace ??= (() => {
  const place = (url) => `${url.pathname.replace(/overview$/, "")}?${new URLSearchParams(url.search)}`;
  let wanted = null;
  let tries = 0;
  addEventListener("popstate", () => {
    if (wanted?.href !== location.href) [wanted, tries] = [new URL(location.href), 3];
  });
  for (const name of ["pointerdown", "keydown", "input", "click"]) addEventListener(name, () => (wanted = null), true);
  return setInterval(() => {
    if (!wanted || place(wanted) === place(location) || tries-- <= 0) return;
    history.replaceState({}, "", wanted);
    dispatchEvent(new PopStateEvent("popstate"));
  }, 500);
})();
