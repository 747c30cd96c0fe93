// Holder calls the leasefence command, which makes every decision. check is for a
// service that is written to, and needs no binary.

export * from "./check.js";
export * from "./holder.js";
