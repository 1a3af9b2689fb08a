import { after } from "node:test";
import { close, start } from "./site.js";

await start();
after(close);
await import("./journeys.js");
await import("./typed-work.js");
await import("./first-steps.js");
await import("./tour.js");
