// A link may carry a key after #key=. A browser never sends that part, so no log has it, and it is cleared at once.

function signInFromLink() {
  const key = new URLSearchParams(location.hash.slice(1)).get("key");
  if (!key) return;
  history.replaceState(null, "", location.pathname + location.search);
  const form = document.getElementById("sign-in");
  form.elements.key.value = key;
  form.closest("details")?.setAttribute("open", "");
  // Another site's link must not sign anyone in, unasked, under a name that is not theirs.
  if (!("fromElsewhere" in form.dataset)) form.submit();
}

signInFromLink();
addEventListener("hashchange", signInFromLink);
