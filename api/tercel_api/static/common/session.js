// What the service lets this browser do.

import { get } from "./api.js";

let session = {};

export const loadSession = async () => (session = await get("/session"));
export const canWrite = () => session.scope === "write";
export const isSignedIn = () => session.has_token;
