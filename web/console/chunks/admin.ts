import "../shared.js";

export { Admin as default } from "../views/admin/Admin.js";
