// GitHub on localhost. It runs each query under GitHub's published schema, on the repository in the JSON file
// that it is given. It prints its port, logs each request beside that file, and ends with its standard input.

import { appendFileSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { schema as published } from "@octokit/graphql-schema";
import { buildClientSchema, getNamedType, graphql } from "graphql";

const schema = buildClientSchema(published.json, { assumeValid: true });
const file = process.argv[2];

function page(items, { first, last, after, states }, context) {
  const size = first ?? last;
  if (!(size >= 1 && size <= 100)) {
    throw new Error("You must provide a `first` or `last` value from 1 to 100 to paginate a connection.");
  }
  const all = items.filter((item) => !states || states.includes(item.state));
  const start = last ? Math.max(0, all.length - last) : Number(after ?? 0);
  const nodes = all.slice(start, start + size);
  context.nodes += nodes.length;
  const end = start + nodes.length;
  return { nodes, totalCount: all.length, pageInfo: { hasNextPage: end < all.length, endCursor: `${end}` } };
}

function resolve(source, args, context, info) {
  const { world } = context;
  if (info.fieldName === world.forbidden) {
    throw new Error("Resource not accessible by integration");
  }
  if (info.fieldName === "repository") {
    if (`${args.owner}/${args.name}` !== "acme/shop") {
      throw new Error(`Could not resolve to a Repository with the name '${args.owner}/${args.name}'.`);
    }
    return { pullRequests: world.pulls };
  }
  if (info.fieldName === "pullRequest") {
    // `later` is how a pull has changed since it was listed.
    const pull = world.pulls.find(({ number }) => number === args.number);
    return { ...pull, ...pull.later };
  }
  const value = source[info.fieldName];
  return getNamedType(info.returnType).name.endsWith("Connection") ? page(value ?? [], args, context) : value;
}

async function answer(request, world) {
  const url = new URL(request.url, "http://localhost");
  if (url.pathname !== "/graphql") {
    const { status = 200, body } = world.rest?.[url.pathname] ?? { status: 404, body: { message: "Not Found" } };
    if (!Array.isArray(body)) {
      return { status, body };
    }
    const number = Number(url.searchParams.get("page") ?? 1);
    const link = `<${url.origin}${url.pathname}?per_page=100&page=${number + 1}>; rel="next"`;
    const headers = body.length > number * 100 ? { link } : {};
    return { status, headers, body: body.slice((number - 1) * 100, number * 100) };
  }
  const { query, variables } = await json(request);
  const context = { world, nodes: 0 };
  const body = await graphql({
    schema,
    source: query,
    variableValues: variables,
    contextValue: context,
    fieldResolver: resolve,
    typeResolver: (value) => value.__typename ?? "User",
  });
  return context.nodes > (world.maxNodes ?? Infinity) ? world.timeout : { status: 200, body };
}

let served = 0;
const server = createServer(async (request, response) => {
  const world = JSON.parse(readFileSync(file, "utf8"));
  served += 1;
  appendFileSync(`${file}.log`, `${request.method} ${request.url}\n`);
  const isRefused = served > (world.refuseAfter ?? Infinity);
  const { status, headers, body } = isRefused ? world.refusal : await answer(request, world);
  response.writeHead(status, { "content-type": "application/json", ...headers });
  response.end(typeof body === "string" ? body : JSON.stringify(body));
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
process.stdin.on("end", () => process.exit()).resume();
