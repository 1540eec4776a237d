//! Running several tests at the same moment.

use std::time::Duration;

use futures_util::future::{join, join_all, try_join};
use railcheck_bench::Test;
use railcheck_model::{Cause, End, Failure, Outcome, Reading};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::Node;
use crate::node::{Job, despite_restarts};
use crate::protocol::{Order, Reply};

/// Beyond a step's own time. The engines give up sooner, so this only catches a call that hangs in a driver.
const GRACE: Duration = Duration::from_secs(40);

/// The two sides of one test: from, and to.
pub type Sides<'a> = [(&'a Node, Test); 2];

/// All are set up first and then started together, so that they really overlap. Once `called_off` is true, each
/// gives what it has.
pub async fn run_together(tests: Vec<Sides<'_>>, called_off: &watch::Receiver<bool>) -> Vec<Outcome> {
    let nodes: Vec<&Node> = tests.iter().flatten().map(|(node, _)| *node).collect();
    despite_restarts(&nodes, || run_once(tests.clone(), called_off)).await
}

async fn run_once(tests: Vec<Sides<'_>>, called_off: &watch::Receiver<bool>) -> Vec<Outcome> {
    let mut pairs: Vec<Pair> = tests.into_iter().map(Pair::open).collect();
    let connected = join_all(pairs.iter_mut().map(|pair| within(GRACE, pair.connect()))).await;
    let finish = async |(mut pair, connected): (Pair, Result<(), Failure>)| {
        let result = match connected {
            Ok(()) => within(pair.duration * 2 + GRACE, pair.measure(called_off.clone())).await,
            Err(failure) => Err(failure),
        };
        match (result, pair.close().await) {
            (Ok(reading), _) => Outcome::Measured(reading),
            // The survivor's error is only a consequence of the other end's death.
            (Err(_), Some(end)) => Outcome::Failed(lost(end)),
            (Err(failure), None) => Outcome::Failed(failure),
        }
    };
    join_all(pairs.into_iter().zip(connected).map(finish)).await
}

async fn within<T>(limit: Duration, step: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let late = || Failure::new(Cause::Setup, format!("the test timed out after {} s", limit.as_secs()));
    timeout(limit, step).await.unwrap_or_else(|_| Err(late()))
}

fn lost(end: End) -> Failure {
    Failure::new(Cause::NodeLost, "the node was lost").at(end)
}

struct Half<'a> {
    job: Job<'a>,
    end: End,
}

impl Half<'_> {
    /// `wanted` picks the reply that this step expects.
    async fn expect<T>(&mut self, wanted: impl Fn(Reply) -> Option<T>) -> Result<T, Failure> {
        match self.job.reply().await.ok_or_else(|| lost(self.end))? {
            Reply::Failed(failure) => Err(failure.at(self.end)),
            reply => wanted(reply)
                .ok_or_else(|| Failure::new(Cause::Setup, "the agent sent an unexpected reply").at(self.end)),
        }
    }

    async fn finished(&mut self) -> Result<Reading, Failure> {
        let end = self.end;
        self.expect(|reply| if let Reply::Finished(reading) = reply { Some(reading.at(end)) } else { None }).await
    }

    async fn close(&mut self) {
        self.job.send(Order::Close);
        let closed = async { while !matches!(self.job.reply().await, None | Some(Reply::Closed)) {} };
        let _ = timeout(GRACE, closed).await;
    }
}

struct Pair<'a> {
    from: Half<'a>,
    to: Half<'a>,
    duration: Duration,
}

impl<'a> Pair<'a> {
    fn open(sides: Sides<'a>) -> Self {
        let duration = sides[0].1.duration;
        let [from, to] = sides.map(|(node, test)| Half { end: test.end, job: node.job(Order::Open(Box::new(test))) });
        Self { from, to, duration }
    }

    async fn connect(&mut self) -> Result<(), Failure> {
        let opened = |reply: Reply| if let Reply::Opened(address) = reply { Some(address) } else { None };
        let (from, to) = join(self.from.expect(opened), self.to.expect(opened)).await;
        let (from, to) = (from?, to?);
        self.from.job.send(Order::Connect(to));
        self.to.job.send(Order::Connect(from));
        let connected = |reply: Reply| matches!(reply, Reply::Connected).then_some(());
        try_join(self.from.expect(connected), self.to.expect(connected)).await.map(drop)
    }

    /// The side that times the test finishes first, and the other is then stopped.
    async fn measure(&mut self, mut called_off: watch::Receiver<bool>) -> Result<Reading, Failure> {
        self.to.job.send(Order::Run);
        self.from.job.send(Order::Run);
        let (first, other) = tokio::select! {
            reading = self.from.finished() => (reading?, &mut self.to),
            reading = self.to.finished() => (reading?, &mut self.from),
            Ok(()) = called_off.changed() => {
                self.to.job.send(Order::Stop);
                self.from.job.send(Order::Stop);
                (self.from.finished().await?, &mut self.to)
            }
        };
        other.job.send(Order::Stop);
        Ok(first.merge(other.finished().await?))
    }

    /// Waits until both sides have freed their ports, and returns an end whose node was lost.
    async fn close(mut self) -> Option<End> {
        join(self.from.close(), self.to.close()).await;
        [&self.from, &self.to].into_iter().find(|half| half.job.node.loss().is_some()).map(|half| half.end)
    }
}
