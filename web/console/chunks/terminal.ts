import "../shared.js";

export { Terminals as default } from "../views/terminal/Terminals.js";
