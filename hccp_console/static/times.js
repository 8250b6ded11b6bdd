// Times in one zone: the report's own, or else the viewer's. All are milliseconds since 1970.
const Times = (() => {
  const timeZone = document.documentElement.dataset.zone || undefined;
  const numeric = { year: "numeric", month: "numeric", day: "numeric", hour: "numeric", minute: "numeric", second: "numeric" };
  const format = new Intl.DateTimeFormat("en-GB", { timeZone, hourCycle: "h23", ...numeric });
  const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");
  const [SECOND, MINUTE, HOUR, DAY] = [1e3, 6e4, 36e5, 864e5];
  const STEPS = [
    ...[10, 50, 200],
    ...[SECOND, MINUTE].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((n) => n * unit)),
    ...[1, 2, 3, 6, 12].map((n) => n * HOUR),
    ...[1, 2, 4, 7, 14, 28, 91, 182, 365].map((n) => n * DAY),
  ];

  /** A date whose UTC fields are what a clock in the zone shows. */
  function wall(time) {
    const part = Object.fromEntries(format.formatToParts(time).map(({ type, value }) => [type, +value]));
    const fraction = ((time % SECOND) + SECOND) % SECOND;
    return new Date(Date.UTC(part.year, part.month - 1, part.day, part.hour, part.minute, part.second, fraction));
  }
  const day = (date) => `${date.getUTCDate()} ${MONTHS[date.getUTCMonth()]}`;
  const clock = (date, length) => date.toISOString().slice(-13).slice(0, length);

  function text(time, seconds = true) {
    const date = wall(time);
    const year = date.getUTCFullYear() === new Date().getFullYear() ? "" : ` ${date.getUTCFullYear()}`;
    return `${day(date)}${year}, ${clock(date, seconds && date.getUTCSeconds() ? 8 : 5)}`;
  }

  function range(start, end) {
    const [first, last] = [start, end].map((time) => text(time, end - start < 10 * MINUTE));
    const [date, hour] = last.split(", ");
    return `${first} to ${first.startsWith(`${date},`) ? hour : last}`;
  }

  /** Up to `most` round times of the zone's clock, each with its label. */
  function ticks(start, end, most) {
    const step = STEPS.find((each) => (end - start) / each <= most) ?? Math.ceil((end - start) / most / DAY) * DAY;
    const found = new Map();
    for (let time = start - step; time < end + step; time += step) {
      const shown = Math.ceil(wall(time) / step) * step;
      const guess = shown - (wall(time) - time);
      const tick = shown - (wall(guess) - guess);
      const date = wall(tick);
      const label =
        step >= 91 * DAY ? `${day(date)} ${date.getUTCFullYear()}`
        : step >= DAY || date % DAY === 0 ? day(date)
        : clock(date, step < SECOND ? 11 : step < MINUTE ? 8 : 5);
      if (tick >= start && tick <= end) found.set(tick, label);
    }
    return [...found];
  }

  return { text, range, ticks, zone: format.resolvedOptions().timeZone, field: (time) => wall(time).toISOString().slice(0, 19) };
})();
