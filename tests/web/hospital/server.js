// A simulated hospital on loopback: oidc-provider as its OpenID provider, and a stand-in EHR that uses it for SMART.
// Usage: node server.js PORT WARDCAST_URL BACKEND_JWKS

import { generateKeyPairSync } from "node:crypto";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import Provider from "oidc-provider";

const [port, wardcast, jwks] = process.argv.slice(2);
const issuer = `http://localhost:${port}`;
const ACCOUNTS = {
  pharmacist: { name: "Pharmacist on 3B", groups: ["staff", "pharmacy"], wards: ["3b"] },
  auditor: { name: "Auditor", groups: "audit", wards: ["*"] },
  porter: { name: "Porter", groups: ["staff"], wards: ["3B"] },
  locum: { name: "Locum", groups: ["pharmacy"] },
};
const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
const signed = { token_endpoint_auth_method: "private_key_jwt", jwks: JSON.parse(jwks) };
const service = { grant_types: ["client_credentials"], response_types: [], redirect_uris: [] };

const provider = new Provider(issuer, {
  clients: [
    { client_id: "pages", client_secret: "pages secret", redirect_uris: [`${wardcast}/sign-in/callback`] },
    { client_id: "launch", redirect_uris: [`${wardcast}/smart/callback`], ...signed },
    { client_id: "backend", ...service, ...signed },
    { client_id: "pharmacist", client_secret: "secret", ...service },
  ],
  jwks: { keys: [key] },
  enabledJWA: { clientAuthSigningAlgValues: ["RS384"] },
  pkce: { required: () => true },
  extraParams: ["launch", "aud"],
  claims: { openid: ["sub"], profile: ["name"], roles: ["groups", "wards"] },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...ACCOUNTS[sub] }) }),
  extraTokenClaims: (_, token) => ACCOUNTS[token.clientId],
  cookies: { keys: ["simulated"] },
  features: {
    devInteractions: { enabled: false },
    clientCredentials: { enabled: true },
    resourceIndicators: { getResourceServerInfo: (_, audience) => ({ audience, scope: "", accessTokenFormat: "jwt" }) },
  },
  renderError: (ctx, out) => (ctx.body = out),
});

// As an EHR does, the token response names the patient of the launch. Here a launch's id is the patient's own.
const launches = new Map();
provider.use(async (ctx, next) => {
  await next();
  if (ctx.oidc?.route !== "token" || ctx.status !== 200) return;
  ctx.body = { ...ctx.body, patient: launches.get(ctx.oidc.entities.AuthorizationCode?.nonce) };
});

async function logIn(request, response, query) {
  const { params, session, prompt } = await provider.interactionDetails(request, response);
  const accountId = query.get("account") ?? (prompt.name === "consent" && session.accountId);
  if (!accountId) return page(response, "<form><label>Account <input name=account></label></form>");
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  await provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
}

function page(response, body) {
  response.writeHead(200, { "content-type": "text/html" }).end(`<!doctype html><link rel=icon href=data:,>${body}`);
}

function answer(response, status, body) {
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
}

let resources = [];
async function fhir(request, response, [type, id]) {
  const token = request.headers.authorization?.replace("Bearer ", "");
  if (!((await provider.ClientCredentials.find(token)) ?? (await provider.AccessToken.find(token)))) {
    return answer(response, 401, { resourceType: "OperationOutcome" });
  }
  const found = resources.filter((each) => each.resourceType === type && (!id || each.id === id));
  const bundle = { resourceType: "Bundle", type: "searchset", entry: found.map((resource) => ({ resource })) };
  answer(response, 200, id ? (found[0] ?? {}) : bundle);
}

const oidc = provider.callback();
createServer(async (request, response) => {
  const { pathname, searchParams: query } = new URL(request.url, issuer);
  const [, area, ...rest] = pathname.split("/");
  if (area === "interaction") return logIn(request, response, query);
  if (area === "resources") return answer(response, 200, (resources = await json(request)));
  if (area === "chart") {
    const launch = new URLSearchParams({ iss: `${issuer}/fhir`, launch: rest[0] });
    return page(response, `<iframe src="${wardcast}/smart/launch?${launch}" width=1100 height=800></iframe>`);
  }
  if (pathname === "/fhir/.well-known/smart-configuration") {
    const endpoints = { authorization_endpoint: `${issuer}/auth`, token_endpoint: `${issuer}/token` };
    return answer(response, 200, { issuer, jwks_uri: `${issuer}/jwks`, ...endpoints });
  }
  if (area === "fhir") return fhir(request, response, rest);
  if (query.get("aud") === `${issuer}/fhir`) launches.set(query.get("nonce"), query.get("launch"));
  oidc(request, response);
}).listen(port, "127.0.0.1", () => console.log("listening"));
