//! From signs to incidents: one opens when a sign persists, takes in the signs that belong with it, and clears when
//! all of them have been seen to stay away.

mod describe;
mod relation;
pub(crate) mod sign;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use railcheck_model::{Incident, IncidentEvent, Verdict};
use serde::{Deserialize, Serialize};

use crate::clock::{Clock, MINUTE, Millis};
pub(crate) use sign::{Place, Sighting, Sign, Source};

/// A new incident waits this long for the other nodes that have the same fault.
const GATHERING: Millis = 1500;
/// A fault that comes back within this time has to stay away four times as long, up to this many times over.
const RELAPSE: Millis = 60 * MINUTE;
const MOST_RELAPSES: u32 = 3;
/// No state shows when the fault behind a bad message has ended, and someone has to get the chance to see it.
const QUIET_AFTER_A_MESSAGE: Millis = 10 * MINUTE;
const MOST_JOBS: usize = 20;

/// The rule is left out where one sign is told by several rules in turn.
type Key = (Place, String);

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Case {
    /// The worst verdict that was announced.
    announced: Option<Verdict>,
    jobs: Vec<String>,
    quiet: Millis,
}

/// What a later watch needs to carry an incident on.
#[derive(Serialize, Deserialize)]
pub(crate) struct Saved {
    case: Case,
    pub signs: Vec<Sign>,
}

#[derive(Clone, Copy)]
pub(crate) enum Count {
    More(u64),
    Total(u64),
}

/// What the tracker asks of the rest of the watch.
pub(crate) trait Witness {
    /// The time up to which the sign's source has been read.
    fn read_until(&self, seen: &Sighting) -> Option<Millis>;
    fn jobs(&self, node: &str, span: [Millis; 2]) -> Vec<String>;
}

pub(crate) struct Update {
    pub incident: Incident,
    pub event: Option<IncidentEvent>,
    pub saved: String,
    /// Of an incident that has closed.
    pub cleared: Vec<Place>,
}

pub(crate) struct Tracker {
    /// Incidents are numbered after it.
    watch: String,
    opened: u64,
    clear_after: Millis,
    signs: BTreeMap<Key, Sign>,
    cases: BTreeMap<String, Case>,
    /// When a place's last incident closed, and how many it has had in a row.
    relapses: HashMap<Place, (Millis, u32)>,
}

fn key(seen: &Sighting) -> Key {
    (seen.place.clone(), if seen.source == Source::Contact { String::new() } else { seen.finding.rule.clone() })
}

impl Tracker {
    pub(crate) fn new(watch: &str, clear_after: Millis) -> Self {
        let (signs, cases, relapses) = Default::default();
        Self { watch: watch.to_owned(), opened: 0, clear_after, signs, cases, relapses }
    }

    pub(crate) fn inherit(&mut self, id: &str, saved: Saved) {
        for sign in saved.signs {
            self.signs.entry(key(&sign.seen)).or_insert(Sign { is_inherited: true, ..sign });
        }
        self.cases.insert(id.to_owned(), saved.case);
    }

    fn of_node(&mut self, node: &str) -> impl Iterator<Item = (&Key, &mut Sign)> {
        self.signs
            .range_mut((Place::new(node, ""), String::new())..)
            .take_while(move |((place, _), _)| place.node == node)
    }

    pub(crate) fn has_sign_at(&self, place: &Place) -> bool {
        self.signs.range((place.clone(), String::new())..).next().is_some_and(|((own, _), _)| own == place)
    }

    /// All states of the node that this source finds at fault now. Those that are not among them have ended.
    /// Returns whether any began or ended.
    pub(crate) fn set_states(&mut self, node: &str, source: Source, states: Vec<Sighting>, at: Millis) -> bool {
        let mut has_changed = false;
        let keys: BTreeSet<Key> = states.iter().map(key).collect();
        for (_, sign) in self.of_node(node).filter(|(key, sign)| sign.seen.source == source && !keys.contains(key)) {
            has_changed |= sign.holds();
            sign.end_period(at);
        }
        for seen in states {
            let sign = self.signs.entry(key(&seen)).or_insert_with(|| Sign::new(seen.clone(), at));
            if !sign.holds() {
                sign.holds_since = Some(at);
                sign.count += 1;
                has_changed = true;
            }
            if source == Source::Contact || seen.finding.rank() >= sign.seen.finding.rank() {
                sign.seen = Sighting { was_there: sign.seen.was_there, ..seen };
            }
            (sign.last, sign.is_inherited) = (sign.last.max(at), false);
        }
        has_changed
    }

    /// A node is back, and it is now known why it was away.
    pub(crate) fn end_absence(&mut self, seen: Sighting, [start, end]: [Millis; 2]) {
        let node = seen.place.node.clone();
        self.set_states(&node, Source::Contact, vec![seen], start);
        self.set_states(&node, Source::Contact, Vec::new(), end);
    }

    /// Something that happened, as opposed to a state.
    pub(crate) fn add_event(&mut self, seen: Sighting, [first, last]: [Millis; 2], count: Count) {
        let sign = self.signs.entry(key(&seen)).or_insert_with(|| Sign::new(seen.clone(), first));
        let (count, is_newer) = match count {
            Count::More(more) => (sign.count.saturating_add(more), seen.source != Source::Messages),
            Count::Total(total) => (sign.count.max(total), total >= sign.count),
        };
        let (own, new) = (sign.seen.finding.rank(), seen.finding.rank());
        if new > own || (new == own && is_newer) {
            sign.seen = seen;
        }
        (sign.first, sign.last, sign.count, sign.is_inherited) =
            (sign.first.min(first), sign.last.max(last), count, false);
    }

    /// Returns the incidents that have news; with `all`, every one. At the end of a watch, nothing waits.
    pub(crate) fn tick(
        &mut self,
        now: Millis,
        clock: Clock,
        witness: &impl Witness,
        all: bool,
        is_last: bool,
    ) -> Vec<Update> {
        for sign in self.signs.values_mut() {
            if sign.holds() && !sign.is_inherited {
                let is_away = sign.seen.source == Source::Contact;
                sign.last =
                    sign.last.max(if is_away { now } else { witness.read_until(&sign.seen).unwrap_or(sign.last) });
            }
            // A watch that is too short for a state to persist has still seen nothing else.
            if sign.admitted.is_none() && (sign.has_persisted() || (is_last && sign.holds() && sign.seen.was_there)) {
                sign.admitted = Some(now);
            }
        }
        self.signs.retain(|_, sign| sign.admitted.is_some() || sign.holds() || now - sign.last < sign.memory());
        self.relapses.retain(|_, (closed, _)| now - *closed < RELAPSE);
        let grown = self.assign(if is_last { Millis::MAX } else { now });
        self.review(now, clock, witness, |id| all || grown.contains(id))
    }

    /// Gives each sign that counts an incident, and returns those that got any.
    fn assign(&mut self, now: Millis) -> BTreeSet<String> {
        let mut loose: Vec<(Key, Sign)> =
            self.signs.extract_if(.., |_, sign| sign.admitted.is_some() && sign.incident.is_none()).collect();
        loose.sort_by_key(|(_, sign)| sign.admitted);
        let mut grown = BTreeSet::new();
        for (key, mut sign) in loose {
            let on_node = self.signs.range((Place::new(&key.0.node, ""), String::new())..);
            let on_node = on_node.map(|(_, known)| known).take_while(|known| known.seen.place.node == key.0.node);
            let tie = |known: &Sign| Some((known.incident.clone()?, relation::closeness(&sign, known)?));
            let closest = on_node.filter_map(tie).max_by_key(|(_, closeness)| *closeness);
            sign.incident = closest.or_else(|| self.signs.values().find_map(tie)).map(|(id, _)| id);
            // A node that is silent has already been waited for.
            let wait = if sign.seen.source == Source::Contact { GATHERING / 2 } else { GATHERING };
            if sign.incident.is_none() && sign.admitted.is_some_and(|admitted| now - wait >= admitted) {
                sign.incident = Some(self.open(&sign));
            }
            grown.extend(sign.incident.clone());
            self.signs.insert(key, sign);
        }
        grown
    }

    fn open(&mut self, sign: &Sign) -> String {
        self.opened += 1;
        let id = format!("{}-{}", self.watch, self.opened);
        let relapses = self.relapses.get(&sign.seen.place).map_or(0, |(_, count)| *count);
        let quiet = self.clear_after * 4i64.pow(relapses.min(MOST_RELAPSES));
        self.cases.insert(id.clone(), Case { announced: None, jobs: Vec::new(), quiet });
        id
    }

    fn review(
        &mut self,
        now: Millis,
        clock: Clock,
        witness: &impl Witness,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Vec<Update> {
        let mut updates = Vec::new();
        for (id, signs) in by_incident(&self.signs) {
            let Some(case) = self.cases.get_mut(id) else { continue };
            let is_over = signs.iter().all(|sign| case.has_cleared(sign, witness));
            let may_be_worse = signs.iter().any(|sign| Some(sign.seen.finding.verdict) > case.announced);
            if !is_over && !may_be_worse && !is_wanted(id) {
                continue;
            }
            case.add_jobs(&signs, witness);
            let mut incident = describe::incident(id, &signs, &case.jobs, clock);
            let event = match case.announced {
                None => Some(IncidentEvent::Opened),
                Some(_) if is_over => Some(IncidentEvent::Closed),
                Some(told) => {
                    (incident.verdict == Verdict::Bad && told != Verdict::Bad).then_some(IncidentEvent::Worsened)
                }
            };
            case.announced = case.announced.max(Some(incident.verdict));
            let mut cleared = Vec::new();
            if event == Some(IncidentEvent::Closed) {
                incident.end = Some(incident.last_seen);
                cleared = signs.iter().map(|sign| sign.seen.place.clone()).collect();
                cleared.dedup();
            }
            updates.push(Update { saved: case.save(&signs, clock), incident, event, cleared });
        }
        for Update { incident, cleared, .. } in updates.iter().filter(|update| update.incident.end.is_some()) {
            self.cases.remove(&incident.id);
            self.signs.retain(|_, sign| sign.incident.as_ref() != Some(&incident.id));
            for place in cleared {
                let (closed, count) = self.relapses.entry(place.clone()).or_default();
                (*closed, *count) = (now, *count + 1);
            }
        }
        updates
    }

    pub(crate) fn open_incidents(&self, clock: Clock) -> Vec<Incident> {
        let describe =
            |(id, signs): (&str, Vec<&Sign>)| Some(describe::incident(id, &signs, &self.cases.get(id)?.jobs, clock));
        let mut all: Vec<Incident> = by_incident(&self.signs).into_iter().filter_map(describe).collect();
        all.sort_by_key(|incident| incident.start);
        all
    }

    /// The worst that an open incident says of each place.
    pub(crate) fn verdicts(&self) -> HashMap<&Place, Verdict> {
        let mut verdicts: HashMap<&Place, Verdict> = HashMap::new();
        for sign in self.signs.values().filter(|sign| sign.incident.is_some()) {
            let worst = verdicts.entry(&sign.seen.place).or_insert(Verdict::Good);
            *worst = sign.seen.finding.verdict.max(*worst);
        }
        verdicts
    }
}

fn by_incident(signs: &BTreeMap<Key, Sign>) -> BTreeMap<&str, Vec<&Sign>> {
    let mut incidents: BTreeMap<&str, Vec<&Sign>> = BTreeMap::new();
    for (id, sign) in signs.values().filter_map(|sign| Some((sign.incident.as_deref()?, sign))) {
        incidents.entry(id).or_default().push(sign);
    }
    incidents
}

impl Case {
    fn has_cleared(&self, sign: &Sign, witness: &impl Witness) -> bool {
        let is_bad_message = sign.seen.source == Source::Messages && sign.seen.finding.verdict == Verdict::Bad;
        let quiet = if is_bad_message { self.quiet.max(QUIET_AFTER_A_MESSAGE) } else { self.quiet };
        !sign.holds() && witness.read_until(&sign.seen).is_some_and(|until| until - sign.last >= quiet)
    }

    fn add_jobs(&mut self, signs: &[&Sign], witness: &impl Witness) {
        for sign in signs {
            for job in sign.seen.nodes.iter().flat_map(|node| witness.jobs(node, [sign.first, sign.last])) {
                if self.jobs.len() < MOST_JOBS && !self.jobs.contains(&job) {
                    self.jobs.push(job);
                }
            }
        }
    }

    /// With the times of the wall clock, which the next watch starts from.
    fn save(&self, signs: &[&Sign], clock: Clock) -> String {
        let mut signs: Vec<Sign> = signs.iter().copied().cloned().collect();
        signs.iter_mut().for_each(|sign| sign.shift(clock.offset()));
        serde_json::to_string(&Saved { case: self.clone(), signs }).unwrap_or_default()
    }
}
