import { render } from "preact";
import { applyTheme, storedTheme } from "./state/theme.js";
import { App } from "./views/App.js";

applyTheme(storedTheme());
render(<App />, document.body);
