import { render } from "preact";
import { warnOfUnsaved } from "./state/storage.js";
import { applyTheme, storedTheme } from "./state/theme.js";
import { keepFocus } from "./ui/focus.js";
import { dropRepeatedGestures } from "./ui/gestures.js";
import { App } from "./views/App.js";

applyTheme(storedTheme());
dropRepeatedGestures();
keepFocus();
warnOfUnsaved();
render(<App />, document.body);
