// The ends that people usually mean, on the browser's clock and as a datetime-local field holds them.
const EVENING_HOUR = 18;
const FRIDAY = 5;
const DAYS_AHEAD = { today: 0, tomorrow: 1, week: 7 };

// Friday and a week count from the start of a booking, if there is one.
export function usualEnd(name, bookedFrom) {
  const start = bookedFrom && ["friday", "week"].includes(name) ? new Date(bookedFrom) : new Date();
  const end = new Date(start);
  end.setHours(EVENING_HOUR, 0, 0, 0);
  end.setDate(end.getDate() + (DAYS_AHEAD[name] ?? (FRIDAY - end.getDay() + 7) % 7));
  if (end <= start) end.setHours(23, 59); // that evening has begun
  return new Date(end - end.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}
