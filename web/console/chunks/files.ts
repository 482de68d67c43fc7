import "../shared.js";

export { Files as default } from "../views/files/Files.js";
