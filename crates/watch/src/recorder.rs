//! A node's samples on their way to the store: a summary of each minute, and every sample of the minutes around a sign.
//!
//! Both are in postcard's wire format, which is stable. A detailed block is a run of `Frame`s, of which the first has
//! every value. A summary is one list of `Extent`s, for the channels that changed.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use railcheck_model::{Block, NewValue, SampleLayout, Trace};

use crate::clock::{Clock, MINUTE, Millis, SECOND};

/// The milliseconds since the block's start; and for each channel that changed, the difference from its last value,
/// or from 0 if it had none.
type Frame = (Millis, Vec<NewValue>);

/// A channel; and for a counter its growth and its greatest growth in a second, for others the least and the greatest value.
pub(crate) type Extent = (usize, i64, i64);

/// A counter that is read only now and then grows in steps, which must not look like peaks.
const LONGEST_STEP: Millis = 10 * SECOND;

#[derive(Default)]
pub(crate) struct Recorder {
    layout: Arc<SampleLayout>,
    /// Of the block under way.
    span: Option<[Millis; 2]>,
    frames: Vec<u8>,
    changes: Vec<NewValue>,
    extents: Vec<Option<[i64; 2]>>,
    changed_at: Vec<Millis>,
    /// The block before, in case a sign makes it wanted.
    previous: Option<Block>,
    detail_until: Millis,
    pub finished: Vec<Block>,
}

/// In a second.
pub(crate) fn rate_of(growth: i64, elapsed: Millis) -> f64 {
    growth as f64 * 1e3 / elapsed.clamp(1, LONGEST_STEP.max(elapsed / 10)) as f64
}

impl Recorder {
    pub(crate) fn use_layout(&mut self, layout: Arc<SampleLayout>, at: Millis) {
        self.extents = vec![None; layout.channels.len()];
        // Channels that are added at the end must not disturb the rates of the others.
        self.changed_at.resize(layout.channels.len(), at);
        self.layout = layout;
    }

    pub(crate) fn note(&mut self, channel: usize, old: Option<i64>, new: Option<i64>, at: Millis) {
        self.changes.push((channel, new.map(|new| new.wrapping_sub(old.unwrap_or(0)))));
        let elapsed = at - std::mem::replace(&mut self.changed_at[channel], at);
        let Some((old, new)) = old.zip(new) else { return };
        let extent = &mut self.extents[channel];
        if !self.layout.channels[channel].is_counter {
            let [least, most] = extent.unwrap_or([old; 2]);
            *extent = Some([least.min(new), most.max(new)]);
        } else if new > old {
            let ([growth, peak], more) = (extent.unwrap_or_default(), new.saturating_sub(old));
            *extent = Some([growth.saturating_add(more), peak.max(rate_of(more, elapsed) as i64)]);
        }
    }

    /// `values` are those after the sample.
    pub(crate) fn end_sample(&mut self, at: Millis, values: &[Option<i64>]) {
        if self.span.is_none() {
            self.changes.clear();
            self.changes.extend(values.iter().copied().enumerate().filter(|(_, value)| value.is_some()));
        }
        let [start, end] = self.span.get_or_insert([at; 2]);
        *end = at;
        self.frames =
            postcard::to_extend(&(at - *start, &self.changes), std::mem::take(&mut self.frames)).unwrap_or_default();
        self.changes.clear();
    }

    pub(crate) fn is_due(&self, at: Millis) -> bool {
        // The blocks around a sign are short, so that the console has them soon.
        self.span.is_some_and(|[start, _]| at - start >= if start <= self.detail_until { MINUTE / 4 } else { MINUTE })
    }

    /// From a minute before, to a minute after.
    pub(crate) fn keep_detail_around(&mut self, at: Millis) {
        self.detail_until = self.detail_until.max(at + MINUTE);
        self.finished.extend(self.previous.take());
    }

    /// Returns the block's summary.
    pub(crate) fn end_block(&mut self, node: &str, clock: Clock) -> Vec<Extent> {
        let Some([start, end]) = self.span.take() else { return Vec::new() };
        let extents = self.extents.iter_mut().enumerate();
        let summary: Vec<Extent> =
            extents.filter_map(|(channel, extent)| extent.take().map(|[a, b]| (channel, a, b))).collect();
        let block = |is_detailed, data| Block {
            node: node.to_owned(),
            start: clock.wall(start),
            end: clock.wall(end),
            layout: self.layout.clone(),
            is_detailed,
            data,
        };
        self.finished.push(block(false, postcard::to_allocvec(&summary).unwrap_or_default()));
        let detail = block(true, self.frames.clone());
        self.frames.clear();
        if start <= self.detail_until {
            self.finished.push(detail)
        } else {
            self.previous = Some(detail)
        }
        summary
    }
}

/// Empty if the block is damaged.
pub(crate) fn summary_of(block: &Block) -> Vec<Extent> {
    let mut extents: Vec<Extent> = postcard::from_bytes(&block.data).unwrap_or_default();
    extents.retain(|(channel, ..)| *channel < block.layout.channels.len());
    extents
}

/// Of detailed blocks, which are in the order of their nodes and times.
pub fn traces(blocks: &[Block]) -> Vec<Trace> {
    let mut traces: Vec<Trace> = Vec::new();
    for run in blocks.chunk_by(|a, b| a.node == b.node && a.layout == b.layout) {
        let layout = &run[0].layout;
        let mut samples: Vec<(Timestamp, Vec<Option<i64>>)> = run.iter().flat_map(samples_of).collect();
        samples.sort_by_key(|(time, _)| *time);
        for (index, channel) in layout.channels.iter().enumerate() {
            let values: Vec<(Timestamp, Option<i64>)> =
                samples.iter().map(|(time, values)| (*time, values[index])).collect();
            let points = if channel.is_counter { rates(&values) } else { levels(&values) };
            let (node, part) = (&run[0].node, &layout.parts[channel.part]);
            match traces
                .iter_mut()
                .find(|trace| trace.name == channel.name && trace.part == *part && trace.node == *node)
            {
                Some(trace) => trace.points.extend(points),
                None => traces.push(Trace {
                    node: node.clone(),
                    part: part.clone(),
                    name: channel.name.clone(),
                    is_counter: channel.is_counter,
                    points,
                }),
            }
        }
    }
    traces
}

fn samples_of(block: &Block) -> Vec<(Timestamp, Vec<Option<i64>>)> {
    let mut values = vec![None::<i64>; block.layout.channels.len()];
    let mut samples = Vec::new();
    let mut rest = &block.data[..];
    while let Ok(((offset, changes), after)) = postcard::take_from_bytes::<Frame>(rest) {
        for (channel, difference) in changes {
            if let Some(value) = values.get_mut(channel) {
                *value = difference.map(|difference| value.unwrap_or(0).wrapping_add(difference));
            }
        }
        samples.extend(block.start.checked_add(SignedDuration::from_millis(offset)).map(|time| (time, values.clone())));
        rest = after;
    }
    samples
}

fn levels(values: &[(Timestamp, Option<i64>)]) -> Vec<(Timestamp, Option<f64>)> {
    values.iter().map(|(time, value)| (*time, value.map(|value| value as f64))).collect()
}

/// A counter that fell was reset, and has no rate for that moment.
fn rates(values: &[(Timestamp, Option<i64>)]) -> Vec<(Timestamp, Option<f64>)> {
    let rate = |pair: &[(Timestamp, Option<i64>)]| {
        let growth = pair[0].1.zip(pair[1].1).and_then(|(old, new)| new.checked_sub(old)).filter(|growth| *growth >= 0);
        (pair[1].0, growth.map(|growth| growth as f64 / pair[1].0.duration_since(pair[0].0).as_secs_f64().max(1e-3)))
    };
    values.windows(2).map(rate).collect()
}
