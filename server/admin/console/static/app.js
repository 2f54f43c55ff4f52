// Shows the login page, or the page that the address names.
//
// A page is a function that fills the <main> element. It gets an AbortSignal that fires when the
// user leaves, and with which it must stop whatever it started.

import { closeDialog } from "./actions/dialog.js";
import { logIn, logOut, onSessionChange, session } from "./lib/api.js";
import { shell } from "./lib/shell.js";
import { blocksPage } from "./pages/blocks.js";
import { clusterPage } from "./pages/cluster.js";
import { loginPage } from "./pages/login.js";
import { mailboxPage } from "./pages/mailbox.js";
import { overviewPage } from "./pages/overview.js";
import { sendersPage } from "./pages/senders.js";

// These are the paths at which console.go serves the shell.
const pages = {
  "": overviewPage,
  mailboxes: mailboxPage,
  senders: sendersPage,
  blocks: blocksPage,
  cluster: clusterPage,
};

let leaving = new AbortController();

function showPage(loginError) {
  closeDialog();
  leaving.abort();
  leaving = new AbortController();
  if (!session()) {
    loginPage(loginError);
    return;
  }
  const main = shell({ signal: leaving.signal, navigate, logOut });
  const section = location.pathname.split("/")[1];
  pages[section](main, leaving.signal);
}

function navigate(url) {
  history.pushState(null, "", url);
  showPage();
  scrollTo(0, 0);
  document.querySelector("main").focus({ preventScroll: true });
}

// A link is followed without a reload, so that it also works while the beacon is gone.
function followLink(event) {
  const link = event.target.closest("a[href^='/']");
  const wantsNewTab = event.ctrlKey || event.metaKey || event.shiftKey || event.altKey;
  if (link && !wantsNewTab) {
    event.preventDefault();
    navigate(link.href);
  }
}

// takeLoginCode removes the code from the address bar, and so from the history and from bookmarks.
function takeLoginCode() {
  const code = new URLSearchParams(location.hash.slice(1)).get("login");
  if (code !== null) {
    history.replaceState(null, "", location.pathname + location.search);
  }
  return code;
}

async function openAddress() {
  const code = takeLoginCode();
  if (!code) {
    showPage();
    return;
  }
  try {
    await logIn(code);
  } catch (error) {
    const isRefused = error.status === 401;
    showPage(isRefused ? "This link has been used, or has expired. Make a new one." : error.message);
  }
}

onSessionChange(showPage);
addEventListener("click", followLink);
addEventListener("popstate", openAddress); // It also fires when only the part after # changes.
openAddress();
