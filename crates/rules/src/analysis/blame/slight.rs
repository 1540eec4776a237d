//! Members that are slow by less than one flow can show. Their figures with several partners are held against the
//! scatter among all members, so the threshold follows the noise that was measured.

use std::collections::{BTreeMap, BTreeSet};

use railcheck_model::{Direction, stats};

use super::flows::{RECEIVE, SEND};
use super::{Blame, Contention, Flow, Flows, SlowMember, join_sides};

/// Fewer give no usable estimate of the scatter.
pub const LEAST_PEERS: usize = 16;
/// Healthy nodes differ a little, so a smaller shortfall is never named.
const LEAST_SHORTFALL: f64 = 0.06;
/// In standard deviations. One healthy side in ten million lies beyond it, and 4,096 nodes have 8,192.
const NAMED_BEYOND: f64 = 5.2;
/// A side is measured again while a fault of this size lies within so many standard deviations of its figure.
const SOUGHT_SHORTFALL: f64 = 0.1;
const RULED_OUT_BEYOND: f64 = 3.0;
const LEAST_PARTNERS: usize = 3;
/// A flow under this share of its peers' met a larger fault or other traffic.
pub(super) const DISTURBED_SHARE: f64 = 0.75;
/// With more noise in one flow, further rounds would show nothing that the first did not.
const MOST_NOISE: f64 = 0.07;

/// So many flows of every member tell the noise of a test from the spread between members.
const FLOWS_OF_EVERYONE: usize = 4;

/// What another round could tell.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Doubts {
    /// A slight fault of these is neither shown nor ruled out.
    pub members: BTreeSet<usize>,
    /// These look slow, so a test with one of them says nothing of its partner.
    pub poor_partners: BTreeSet<usize>,
    /// The threshold rests on the scatter, so it falls only if all members are measured again.
    pub needs_everyone: bool,
}

/// A member, and `SEND` or `RECEIVE`.
type Side = (usize, usize);

struct Figure {
    /// The mean of its flows.
    rate: f64,
    best: f64,
    flows: usize,
    /// The sum of their squared distances from the mean.
    squares: f64,
}

struct Peers {
    rate: f64,
    /// The standard deviation of their figures, as a share.
    scatter: f64,
    /// The same between the flows of one side. Until sides have several, it is the scatter.
    noise: f64,
    /// That most figures rest on.
    flows: usize,
}

/// Their median, and the standard deviation around it as a share, with outliers left out.
fn centre_and_scatter(rates: impl Iterator<Item = f64> + Clone) -> Option<(f64, f64)> {
    let centre = stats::median(rates.clone())?;
    let deviations = rates.map(|rate| (rate / centre - 1.0).abs());
    // This is 3.4 standard deviations.
    let limit = 5.0 * stats::median(deviations.clone())?;
    let squares: Vec<f64> =
        deviations.filter(|deviation| *deviation <= limit).map(|deviation| deviation.powi(2)).collect();
    Some((centre, (squares.iter().sum::<f64>() / squares.len() as f64).sqrt()))
}

impl Peers {
    fn of(figures: &BTreeMap<Side, Figure>, level: f64) -> Option<Self> {
        let figures = || figures.values().filter(|figure| figure.best >= level);
        let (rate, scatter) = centre_and_scatter(figures().map(|figure| figure.rate))?;
        let flows = stats::median(figures().map(|figure| figure.flows as f64))? as usize;
        let squares: f64 = figures().map(|figure| figure.squares).sum();
        let repeats: usize = figures().map(|figure| figure.flows - 1).sum();
        let noise = if flows > 1 { (squares / repeats as f64).sqrt() / rate } else { scatter };
        Some(Self { rate, scatter, noise, flows })
    }

    /// How far chance moves a healthy side's figure. More flows lessen the noise, but not the spread between members.
    fn error(&self, figure: &Figure) -> f64 {
        let from_noise = |flows: usize| self.noise.powi(2) / flows as f64;
        let spread = match self.flows {
            1 => self.scatter.powi(2) - from_noise(figure.flows),
            usual => (self.scatter.powi(2) - from_noise(usual)).max(0.0),
        };
        (spread + from_noise(figure.flows)).sqrt()
    }

    fn shortfall(&self, rate: f64) -> f64 {
        1.0 - rate / self.rate
    }

    /// One flow at full speed that noise can't explain shows that the others were held back on their way.
    fn has_been_fast(&self, figure: &Figure) -> bool {
        self.shortfall(figure.best) < LEAST_SHORTFALL && (figure.best - figure.rate) / self.rate > 3.0 * self.noise
    }

    fn outrun(&self, figure: &Figure) -> bool {
        figure.flows >= LEAST_PARTNERS
            && self.shortfall(figure.rate) > LEAST_SHORTFALL.max(NAMED_BEYOND * self.error(figure))
            && !self.has_been_fast(figure)
    }

    /// The scatter changes a little with each round, and could then undo the verdict.
    fn barely_outrun(&self, figure: &Figure) -> bool {
        self.shortfall(figure.rate) < (NAMED_BEYOND + 1.5) * self.error(figure)
    }

    fn may_outrun(&self, figure: &Figure) -> bool {
        self.shortfall(figure.rate) > LEAST_SHORTFALL.min(SOUGHT_SHORTFALL - RULED_OUT_BEYOND * self.error(figure))
    }
}

/// Where many sides are slow, the median is one of them. The fast ones then show as a level of their own: a fifth or
/// more of the sides, with a gap under their best rates. This gives the top of that gap, or 0.
fn upper_level(figures: &BTreeMap<Side, Figure>) -> f64 {
    const GAP: f64 = 0.04;
    let mut best: Vec<f64> = figures.values().map(|figure| figure.best).collect();
    best.sort_unstable_by(|a, b| b.total_cmp(a));
    let gap = best[best.len() / 5..].array_windows().find(|[above, below]| *below < (1.0 - GAP) * above);
    gap.map_or(0.0, |[above, _]| *above)
}

/// Each flow with one of its sides, and the other.
fn by_side<'a>(flows: impl Iterator<Item = &'a Flow>) -> impl Iterator<Item = (Side, Side, &'a Flow)> {
    flows.flat_map(|flow| {
        let (sender, receiver) = ((flow.from, SEND), (flow.to, RECEIVE));
        [(sender, receiver, flow), (receiver, sender, flow)]
    })
}

/// Other traffic only ever slows a test, so a flow that lies `most_drop` under its side's median is left out.
fn figures<'a>(
    members: usize,
    most_drop: f64,
    flows: impl Iterator<Item = (Side, Side, &'a Flow)>,
) -> BTreeMap<Side, Figure> {
    // A full mesh has millions of them.
    let mut rates: Vec<Vec<f32>> = vec![Vec::new(); 2 * members];
    flows.for_each(|((member, side), _, flow)| rates[2 * member + side].push(flow.rate as f32));
    let figure = |(place, rates): (usize, Vec<f32>)| {
        let mut rates: Vec<f64> = rates.into_iter().map(f64::from).collect();
        let median = stats::quantile(rates.iter().copied(), 0.501)?;
        rates.retain(|rate| *rate >= (1.0 - most_drop) * median);
        let mean = rates.iter().sum::<f64>() / rates.len() as f64;
        let squares = rates.iter().map(|rate| (rate - mean).powi(2)).sum();
        let best = rates.iter().copied().fold(0.0, f64::max);
        Some(((place / 2, place % 2), Figure { rate: mean, best, flows: rates.len(), squares }))
    };
    rates.into_iter().enumerate().filter_map(figure).collect()
}

/// The flows among members of one kind, and what they say of each side.
struct Survey<'a> {
    flows: Vec<&'a Flow>,
    /// From all of a side's flows.
    rough: BTreeMap<Side, Figure>,
    /// For each member's two sides. A flow with such a partner says nothing of a side.
    is_low: Vec<[bool; 2]>,
    /// From a side's flows with partners that are not low.
    figures: BTreeMap<Side, Figure>,
    peers: Peers,
    /// See `upper_level`.
    level: f64,
    /// How many flows most sides have had.
    usual_flows: usize,
}

fn with_sound_partners<'a>(flows: &[&'a Flow], is_low: &[[bool; 2]]) -> impl Iterator<Item = (Side, Side, &'a Flow)> {
    by_side(flows.iter().copied()).filter(|(_, (partner, side), _)| !is_low[*partner][*side])
}

impl<'a> Survey<'a> {
    /// None if there are too few sides, or too much noise.
    fn of(members: usize, flows: Vec<&'a Flow>) -> Option<Self> {
        let (_, scatter) = centre_and_scatter(flows.iter().map(|flow| flow.rate))?;
        let most_drop = (3.0 * scatter).max(LEAST_SHORTFALL / 2.0);
        let rough = figures(members, most_drop, by_side(flows.iter().copied()));
        let level = upper_level(&rough);
        let usual = Peers::of(&rough, level).filter(|_| rough.len() >= 2 * LEAST_PEERS - 2)?;
        let fast_sides = rough.values().filter(|figure| figure.best >= level).count();
        // Among many slow partners, a fast side's mean is low too.
        let rate_of = |figure: &Figure| if 10 * fast_sides < 9 * rough.len() { figure.best } else { figure.rate };
        let is_short = |figure: &Figure| figure.best < level || usual.shortfall(rate_of(figure)) > LEAST_SHORTFALL;
        let mut is_low = vec![[false; 2]; members];
        for (&(member, side), figure) in &rough {
            is_low[member][side] = is_short(figure);
        }
        let mut own = figures(members, most_drop, with_sound_partners(&flows, &is_low));
        // One that has been the partner of several slow members only looks low.
        let cleared = own.iter().filter(|((member, side), figure)| is_low[*member][*side] && !is_short(figure));
        let cleared: Vec<Side> = cleared.map(|(side, _)| *side).collect();
        if !cleared.is_empty() {
            cleared.into_iter().for_each(|(member, side)| is_low[member][side] = false);
            own = figures(members, most_drop, with_sound_partners(&flows, &is_low));
        }
        let peers = Peers::of(&own, level).filter(|peers| peers.noise <= MOST_NOISE)?;
        Some(Self { flows, rough, is_low, figures: own, peers, level, usual_flows: usual.flows })
    }

    /// Each with its sound partners.
    fn slow_sides(&self) -> BTreeMap<Side, BTreeSet<usize>> {
        let slow = self.figures.iter().filter(|(_, figure)| self.peers.outrun(figure));
        let mut slow: BTreeMap<Side, BTreeSet<usize>> = slow.map(|(side, _)| (*side, BTreeSet::new())).collect();
        for (side, (partner, _), _) in with_sound_partners(&self.flows, &self.is_low) {
            slow.entry(side).and_modify(|partners| _ = partners.insert(partner));
        }
        slow.retain(|_, partners| partners.len() >= LEAST_PARTNERS);
        slow
    }

    /// In a single flow, noise makes many look low.
    fn is_often_low(&self, side: Side) -> bool {
        self.is_low[side.0][side.1] && self.rough[&side].flows > 1
    }

    fn doubts(&self, slow: &BTreeMap<Side, BTreeSet<usize>>) -> Doubts {
        let is_open = |side: &&Side| match self.figures.get(side) {
            Some(own) if slow.contains_key(side) => self.peers.barely_outrun(own),
            Some(own) => self.peers.may_outrun(own),
            None => true,
        };
        let poor = self.rough.iter().filter(|(side, figure)| figure.best < self.level || self.is_often_low(**side));
        Doubts {
            members: self.rough.keys().filter(is_open).map(|(member, _)| *member).collect(),
            poor_partners: poor.map(|((member, _), _)| *member).collect(),
            needs_everyone: NAMED_BEYOND * self.peers.scatter > LEAST_SHORTFALL && self.usual_flows < FLOWS_OF_EVERYONE,
        }
    }
}

impl Blame {
    /// Only members of the commonest kind are compared, since each kind has its own overheads.
    pub(super) fn with_slight_faults(mut self, capacity: &[f64], flows: &Flows) -> Self {
        let kind = stats::median(capacity.iter().copied()).unwrap_or_default();
        let is_peer = |member: usize| capacity[member] == kind;
        let expected = self.reference * kind;
        let telling = flows
            .iter()
            .filter(|flow| is_peer(flow.from) && is_peer(flow.to) && flow.rate >= DISTURBED_SHARE * expected)
            .filter(|flow| !flow.is_cpu_limited(expected));
        let Some(survey) = Survey::of(capacity.len(), telling.collect()) else { return self };
        let slow = survey.slow_sides();
        self.doubts = survey.doubts(&slow);
        let Survey { rough, figures, peers, .. } = &survey;
        let is_explained = |from: usize, to: usize, rate: f64| {
            let low = [(from, SEND), (to, RECEIVE)]
                .into_iter()
                .filter(|side| slow.contains_key(side) || survey.is_often_low(*side));
            low.filter_map(|side| rough.get(&side)).any(|figure| rate >= DISTURBED_SHARE * figure.rate)
        };
        // The flows of such a member scatter around the threshold of a single flow.
        self.slow_pairs.retain(|pair| !is_explained(pair.from, pair.to, pair.rate));
        self.contentions.retain(|Contention { crowded, alone }| !is_explained(alone.from, alone.to, *crowded));
        for ((member, side), partners) in slow {
            self.cleared[member] = false;
            self.slow_members.push(SlowMember {
                member,
                direction: [Direction::Send, Direction::Receive][side],
                rate: figures[&(member, side)].rate,
                expected: peers.rate,
                partners,
                by_itself: true,
            });
        }
        self.slow_members.sort_by_key(|slow| slow.member);
        Self { slow_members: join_sides(self.slow_members.into_iter()), ..self }
    }
}
