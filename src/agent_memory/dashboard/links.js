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
