// What `app.js` holds: the app, and each module that two chunks use. The build fails if one of those is missing here.

import "./main.js";
import "./state/remembered.js";
