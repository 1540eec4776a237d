//! The times of `--since` and `--until`.

use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use railcheck_model::Seconds;

/// A time of day alone is the last such time for the start, and the first after the start for the end. The end is now
/// at the latest.
pub fn time_span(since: &str, until: Option<&str>, now: Timestamp) -> Result<[Timestamp; 2], String> {
    span_in(&TimeZone::system(), since, until, now)
}

fn span_in(zone: &TimeZone, since: &str, until: Option<&str>, now: Timestamp) -> Result<[Timestamp; 2], String> {
    let read = |flag: &str, text: &str, day: Timestamp, step: i64| {
        let is_right = |time: &Timestamp| if step < 0 { *time <= day } else { *time > day };
        let time_of_day = || {
            let time: Time =
                format!("{:0>5}", text.trim()).parse().or_else(|_| format!("0{}", text.trim()).parse()).ok()?;
            let on = |days: i64| {
                let date = zone.to_datetime(day).date().checked_add(Span::new().days(days)).ok()?;
                zone.to_timestamp(date.to_datetime(time)).ok()
            };
            [0, step].into_iter().filter_map(on).find(is_right)
        };
        let is_time_of_day = text.contains(':') && !text.contains('-');
        let time = if is_time_of_day { time_of_day() } else { absolute(zone, text.trim(), now) };
        time.ok_or_else(|| {
            format!("{flag} '{text}' is not a time such as 02:30, '2026-12-26 02:30', 2026-12-26T02:30:00Z or 2h")
        })
    };
    let start = read("--since", since, now, -1)?;
    let end = until.map_or(Ok(now), |text| read("--until", text, start, 1))?;
    match end.min(now) {
        _ if start >= now => Err(format!("--since '{since}' is not in the past")),
        end if end <= start => Err("--until must be later than --since".to_owned()),
        end => Ok([start, end]),
    }
}

fn absolute(zone: &TimeZone, text: &str, now: Timestamp) -> Option<Timestamp> {
    // A bare number could be an hour of the day.
    let ago = || text.trim_end_matches(" ago").parse::<Seconds>().ok().filter(|_| text.parse::<f64>().is_err());
    let local = || zone.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    let in_utc = || TimeZone::UTC.to_timestamp(text.strip_suffix(" UTC")?.parse().ok()?).ok();
    (text == "now")
        .then_some(now)
        .or(text.parse().ok())
        .or_else(local)
        .or_else(in_utc)
        .or_else(|| now.checked_sub(ago()?.duration()).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn span(since: &str, until: Option<&str>) -> Result<String, String> {
        let zone = TimeZone::fixed(jiff::tz::offset(2));
        let [start, end] = span_in(&zone, since, until, "2026-12-26T07:00:00Z".parse().unwrap())?;
        Ok(format!("{} {}", start.strftime("%d %R"), end.strftime("%d %R")))
    }

    #[test]
    fn times_are_read_as_people_mean_them() {
        for (since, until, in_utc) in [
            ("02:30", Some("03:30"), "26 00:30 26 01:30"),
            ("23:00", Some("1:15:00"), "25 21:00 25 23:15"),
            ("8:30", Some("10:00"), "26 06:30 26 07:00"),
            ("2026-12-24", Some("2026-12-24 12:00"), "23 22:00 24 10:00"),
            ("2026-12-26T01:00:00Z", Some("2026-12-26 01:05:00 UTC"), "26 01:00 26 01:05"),
            ("2h", Some("30m ago"), "26 05:00 26 06:30"),
            ("1d", None, "25 07:00 26 07:00"),
        ] {
            assert_eq!(span(since, until).as_deref(), Ok(in_utc), "{since}");
        }
        for (since, until, words) in [
            ("3", None, "is not a time"),
            ("25:00", None, "is not a time"),
            ("2027-01-01", None, "not in the past"),
            ("1h", Some("2h"), "must be later"),
        ] {
            assert!(span(since, until).unwrap_err().contains(words), "{since}");
        }
    }
}
