// The dialog in which an admin ends one lease.

import { explain, post } from "./api.js";
import { find, part, setText } from "./dom.js";
import { covers } from "./text.js";

/** @import { Identity, Lease } from "./api.js" */

const dialog = find("revoke", HTMLDialogElement);
const reason = find("reason", HTMLInputElement);

/** @param {Lease} lease @param {string} namespace @param {Identity} identity */
export function askToRevoke(lease, namespace, identity) {
  const allowed = lease.resources.find((name) => identity.prefixes.some((prefix) => covers(prefix, name)));
  setText(part("revoke-what"), `${lease.holder} has ${lease.resources.join(", ")} with token ${lease.token}.`);
  setText(part("revoke-problem"), "");
  reason.value = "";
  part("revoke-cancel").onclick = () => dialog.close();
  part("revoke-form").onsubmit = async (event) => {
    event.preventDefault();
    try {
      // The token spares whoever took the resource while the dialog was open.
      const body = { resource: allowed ?? lease.resources[0], token: lease.token, reason: reason.value };
      /** @type {{leases: Lease[]}} */
      const ended = await post("revoke", { namespace }, body);
      if (ended.leases.length > 0) dialog.close();
      else setText(part("revoke-problem"), "That lease has already ended, so nothing was revoked.");
    } catch (error) {
      setText(part("revoke-problem"), explain(error));
    }
  };
  dialog.showModal();
}
