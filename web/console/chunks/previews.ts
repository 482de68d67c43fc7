import "../shared.js";

export { Previews as default } from "../views/previews/Previews.js";
