import js from "@eslint/js";
import typescript from "typescript-eslint";

export default [
  { ignores: ["**/dist/", "target/"] },
  js.configs.recommended,
  ...typescript.configs.recommended,
  // tsc knows which names exist.
  { rules: { "no-undef": "off" } },
];
