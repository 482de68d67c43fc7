// Writes the client's types from openapi.yaml.

import { resolve } from "node:path";
import openapiTS, { astToString } from "openapi-typescript";
import { output } from "./output.js";

const options = { defaultNonNullable: false, emptyObjectsUnknown: true, silent: true };
const declarations = await openapiTS(new URL("../../openapi.yaml", import.meta.url), options);
const schemas = astToString(declarations.filter((node) => node.name?.escapedText === "components"));

await output(
  resolve(import.meta.dirname, "../client/src/schema.ts"),
  `// Generated from openapi.yaml by \`npm run generate\`. Do not edit.\n\n${schemas}`,
  "npm run generate",
);
