const PATHS = {
  alert: "M8 6v3M8 11.5v.01M7.1 2.5 1.7 12a1 1 0 0 0 .9 1.5h10.8a1 1 0 0 0 .9-1.5L8.9 2.5a1 1 0 0 0-1.8 0Z",
  arrowDown: "M8 3v10M3.5 8.5 8 13l4.5-4.5",
  arrowUp: "M8 13V3M3.5 7.5 8 3l4.5 4.5",
  chart: "M3 13V8M8 13V3M13 13V6",
  check: "m3 8.5 3.2 3.2L13 4.8",
  chevron: "m6 4 4 4-4 4",
  close: "m4 4 8 8M12 4l-8 8",
  copy: "M5.5 5.5h8v8h-8ZM2.5 10.5v-8h8",
  diff: "M8 2.5v7M4.5 6h7M4.5 13h7",
  file: "M9 2H4v12h8.5V5.5ZM9 2v3.5h3.5",
  flag: "M3.5 14V2.5h9l-2 3 2 3h-9",
  folder: "M2 3.5h4.2l1.5 1.8H14v7.2H2Z",
  fork: "M4 2.5v5a3 3 0 0 0 3 3h6M10.5 8l2.5 2.5-2.5 2.5",
  image: "M2 3h12v10H2ZM2 11l3.5-3.5 5 5.5M10.5 6.5v.01",
  keys: "M1.5 4h13v8h-13ZM4.5 6.7h.01M8 6.7h.01M11.5 6.7h.01M5.5 9.5h5",
  leave: "M6.5 2.5h-4v11h4M6.5 8h7M11 5l3 3-3 3",
  menu: "M2.5 4h11M2.5 8h11M2.5 12h11",
  pencil: "m10.5 2.5 3 3-8 8h-3v-3Z",
  play: "M4.5 3v10l8.5-5Z",
  plug: "M6 2v3M10 2v3M4 5h8v2a4 4 0 0 1-8 0ZM8 11v3",
  plus: "M8 3v10M3 8h10",
  question: "M14 8A6 6 0 1 1 2 8a6 6 0 0 1 12 0ZM6.3 6.4A1.75 1.75 0 1 1 8 8.3v.5M8 11.2v.01",
  retry: "M13 8a5 5 0 1 1-1.6-3.7L13 6M13 2.5V6H9.5",
  search: "M11.5 7a4.5 4.5 0 1 1-9 0 4.5 4.5 0 0 1 9 0ZM10.5 10.5l3 3",
  sliders: "M2.5 5h11M2.5 11h11M6 3v4M10 9v4",
  shell: "M1.5 3h13v10h-13ZM4.5 6.2l2 1.8-2 1.8M8.5 10h3",
  stop: "M4.5 4.5h7v7h-7Z",
  terminal: "m3 4.5 3.5 3.5L3 11.5M8.5 12H13",
  theme: "M13.5 8a5.5 5.5 0 1 1-11 0 5.5 5.5 0 0 1 11 0ZM8 2.5v11M10.5 3.5v9",
  window: "M2 3h12v10H2ZM2 6h12M4.2 4.5h.01",
  undo: "M5.5 3 2.5 6l3 3M2.5 6H10a3.5 3.5 0 0 1 0 7H6.5",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class={`icon icon-${name}`} viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
