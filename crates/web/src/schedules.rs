//! Runs that start by the clock, while the console is up.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use jiff::civil::Time;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, Timestamp};
use railcheck_fleet::launcher::Slurm;
use railcheck_model::{ClusterRequest, Request, Schedule, Via, hostlist};
use railcheck_options::Form;
use railcheck_options::flags::FORCE;

use crate::console::Console;
use crate::orders;
use crate::problem::{Problem, blocking};
use crate::values::Values;

pub(crate) const AT: &str = "at";
pub(crate) const DAYS: &str = "days";
pub(crate) const DAY_NAMES: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];

/// A night's test must not start in the day because the console was down.
const LATEST_START: SignedDuration = SignedDuration::from_hours(1);
/// Another console may add a schedule, and the clock may jump.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

/// A time that a change of the clocks skips moves on by that change.
fn next_time(at: &str, days: &str, after: Timestamp, zone: &TimeZone) -> Result<Timestamp, Problem> {
    let time = Time::strptime("%H:%M", at).or_else(|_| Time::strptime("%H:%M:%S", at));
    let time = time.map_err(|_| Problem::in_field(AT, format!("'{at}' is not a time of day such as 02:30")))?;
    let wrong_day = |day: &str| Problem::in_field(DAYS, format!("'{day}' is not one of {}", DAY_NAMES.join(", ")));
    let mut chosen = Vec::new();
    for day in days.split(',').map(str::trim).filter(|day| !day.is_empty()) {
        chosen.push(DAY_NAMES.iter().position(|name| name.eq_ignore_ascii_case(day)).ok_or_else(|| wrong_day(day))?);
    }
    let dates = zone.to_datetime(after).date().series(Span::new().days(1)).take(8);
    dates
        .filter(|date| chosen.is_empty() || chosen.contains(&(date.weekday().to_monday_zero_offset() as usize)))
        .filter_map(|date| zone.to_timestamp(date.to_datetime(time)).ok())
        .find(|next| *next > after)
        .ok_or_else(|| wrong_day(days))
}

impl Console {
    pub(crate) fn schedules(&self) -> Result<Vec<Schedule>, Problem> {
        Ok(self.engine.with_history(|history| history.schedules())?)
    }

    /// The values are the form's, with `at` and `days`.
    pub(crate) fn add_schedule(&self, form: &Form, mut values: Values) -> Result<Schedule, Problem> {
        let (at, days) = (values.take(AT), values.take(DAYS));
        orders::read(form, &values, &self.engine).request?;
        if values.get(FORCE.name) == "true" {
            return Err(Problem::in_field(FORCE.name, "a scheduled run never tests busy nodes"));
        }
        let mut schedule = Schedule {
            id: railcheck_engine::new_id(),
            kind: form.id.to_owned(),
            fields: values.0,
            next: next_time(&at, &days, Timestamp::now(), &TimeZone::system())?,
            at,
            days,
            last_run: None,
            last_problem: None,
        };
        schedule.id = self.engine.with_history(|history| history.add_schedule(&schedule))?;
        self.schedule_added.notify_one();
        Ok(schedule)
    }

    pub(crate) fn delete_schedule(&self, id: &str) -> Result<(), Problem> {
        let was_there = self.engine.with_history(|history| history.delete_schedule(id))?;
        if was_there { Ok(()) } else { Err(Problem::not_found(format!("no schedule has the id '{id}'"))) }
    }

    /// Returns the time of the next.
    fn start_those_due(self: &Arc<Self>) -> Result<Option<Timestamp>, Problem> {
        let now = Timestamp::now();
        for schedule in self.schedules()?.iter().filter(|schedule| schedule.next <= now) {
            let next = next_time(&schedule.at, &schedule.days, now, &TimeZone::system())?;
            if self.engine.with_history(|history| history.claim_schedule(schedule, next))? {
                let outcome = self.start_scheduled(schedule, now);
                self.engine.with_history(|history| history.note_scheduled(&schedule.id, &outcome))?;
            }
        }
        Ok(self.schedules()?.first().map(|schedule| schedule.next))
    }

    /// Returns the run's id.
    fn start_scheduled(self: &Arc<Self>, schedule: &Schedule, now: Timestamp) -> Result<String, String> {
        if now.duration_since(schedule.next) > LATEST_START {
            return Err("the console was not running at its time".to_owned());
        }
        if schedule.last_run.as_ref().and_then(|id| self.queue.status(id)).is_some_and(|status| status.is_active()) {
            return Err("its last run had not ended".to_owned());
        }
        let form = Form::find(&schedule.kind).ok_or("there is no such form")?;
        let values = Values(schedule.fields.clone());
        let mut request = orders::read(&form, &values, &self.engine).request.map_err(|problem| problem.message)?;
        if let Request::Cluster(cluster) = &mut request {
            keep_idle_nodes(cluster)?;
        }
        let status = self.submit(request, Some(&orders::form_address(&form, &values)));
        status.map(|status| status.id).map_err(|problem| problem.message)
    }
}

/// Slurm would make the run wait for every node. Over ssh and in pods, each test passes over the busy ones itself.
fn keep_idle_nodes(request: &mut ClusterRequest) -> Result<(), String> {
    if request.via != Some(Via::Slurm) || !request.test.clients.is_empty() {
        return Ok(());
    }
    let idle = tokio::runtime::Handle::current().block_on(Slurm::idle_nodes()).map_err(|error| error.to_string())?;
    let asked = hostlist::fold(&request.nodes);
    request.nodes.retain(|node| idle.contains(node));
    if request.nodes.is_empty() { Err(format!("none of {asked} was idle in Slurm")) } else { Ok(()) }
}

pub(crate) async fn follow(console: Arc<Console>) -> Infallible {
    loop {
        let own = console.clone();
        let next = blocking(move || own.start_those_due()).await.unwrap_or_else(|problem| {
            tracing::warn!("the schedules: {}", problem.message);
            None
        });
        let until_next = |next: Timestamp| next.duration_since(Timestamp::now()).try_into().unwrap_or(Duration::ZERO);
        let pause = next.map_or(LONGEST_SLEEP, until_next).min(LONGEST_SLEEP);
        let _ = tokio::time::timeout(pause, console.schedule_added.notified()).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(at: &str, days: &str, after: &str) -> Result<String, String> {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let time = next_time(at, days, after.parse().unwrap(), &zone);
        time.map(|time| time.to_string()).map_err(|problem| problem.fields.into_keys().collect())
    }

    #[test]
    fn the_next_time_is_by_the_local_clock() {
        for (at, days, after, expected) in [
            ("2:30", "", "2027-01-01T01:29:00Z", Ok("2027-01-01T01:30:00Z")),
            ("02:30", "", "2027-01-01T01:30:00Z", Ok("2027-01-02T01:30:00Z")),
            ("02:30", "Fri", "2027-01-01T01:30:00Z", Ok("2027-01-08T01:30:00Z")),
            ("02:30", "sun,mon", "2027-01-01T01:30:00Z", Ok("2027-01-03T01:30:00Z")),
            // The clocks skip that time on one night, and have it twice on another.
            ("02:30", "", "2027-03-27T12:00:00Z", Ok("2027-03-28T01:30:00Z")),
            ("02:30", "", "2027-10-31T00:30:00Z", Ok("2027-11-01T01:30:00Z")),
            ("25:00", "", "2027-01-01T00:00:00Z", Err("at")),
            ("02:30", "someday", "2027-01-01T00:00:00Z", Err("days")),
        ] {
            assert_eq!(next(at, days, after).as_deref().map_err(String::as_str), expected, "{at} {days} {after}");
        }
    }
}
