//! The observations of one subject in one test, by message size.

use std::ops::Deref;

use railcheck_model::*;

use super::subjects::place_subject;

pub(crate) struct Table<'a> {
    /// It has all that the rows share.
    pub first: &'a Observation,
    /// Empty if the test failed before its first result.
    pub rows: Vec<Point>,
    /// A collective's size, its rate, and its rate in place.
    pub in_place: Vec<(Bytes, BitRate, BitRate)>,
    pub place: Place,
}

impl Deref for Table<'_> {
    type Target = Conditions;

    fn deref(&self) -> &Conditions {
        &self.first.conditions
    }
}

impl<'a> Table<'a> {
    /// `observations` are those of one test, and there is at least one.
    pub(crate) fn new(observations: &'a [Observation]) -> Self {
        let has_figure = |row: &&Observation| row.rate().is_some() || row.seconds().is_some() || row.flops().is_some();
        let first = &observations[0];
        Self {
            first,
            rows: observations.iter().filter(has_figure).map(Observation::point).collect(),
            in_place: observations
                .iter()
                .filter_map(|row| Some((row.size?, row.rate()?, row.detail(|details| details.in_place)?)))
                .collect(),
            place: first.subject.start(),
        }
    }

    /// Those that other tools printed, but for tables of pairs.
    pub(crate) fn pasted(evidence: &'a Evidence) -> impl Iterator<Item = Self> {
        let is_table = |rows: &&[Observation]| !rows[0].is_live() && OnPath::of(&rows[0]).is_none();
        evidence.observations.tests().filter(is_table).map(Self::new)
    }

    pub(crate) fn metric(&self) -> Metric {
        self.first.metric
    }

    pub(crate) fn tool(&self) -> &'a str {
        self.first.source.tool()
    }

    pub(crate) fn origin(&self) -> Option<&'a Origin> {
        self.first.source.origin()
    }

    pub(crate) fn subject(&self) -> Subject {
        place_subject(self.place.clone())
    }

    pub(crate) fn largest_size(&self) -> Option<Bytes> {
        self.rows.iter().filter_map(|row| row.bytes).max()
    }

    /// Whether the message came while this test ran, and the test went on to a result.
    pub(crate) fn outlived(&self, event: &Event) -> bool {
        !self.rows.is_empty() && self.origin().is_some_and(|origin| origin.contains(&event.origin))
    }

    /// Such as "osu all-to-all".
    pub(crate) fn name(&self) -> String {
        let ways = if self.bidirectional { "two-way " } else { "" };
        let variant = self.variant.as_ref().map(|variant| format!(" ({variant})")).unwrap_or_default();
        format!("{} {ways}{}{variant}", self.tool(), self.test)
    }

    /// Such as "osu all-to-all (mail.txt:3-9)".
    pub(crate) fn name_and_origin(&self) -> String {
        self.origin().map_or(self.name(), |origin| format!("{} ({origin})", self.name()))
    }
}
