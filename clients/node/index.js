export { AssessError, Assessor } from "./lib/assessor.js";
export { Shadow } from "./lib/shadow.js";
