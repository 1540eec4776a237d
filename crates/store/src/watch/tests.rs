use jiff::Timestamp;
use railcheck_model::*;

use super::*;

fn at(minute: i64) -> Timestamp {
    Timestamp::from_second(60 * minute).unwrap()
}

fn block(minute: i64, is_detailed: bool) -> WatchEntry {
    let (start, end) = (at(minute), at(minute + 1));
    WatchEntry::Block(Block { node: "n1".into(), start, end, layout: Arc::default(), is_detailed, data: vec![7; 900] })
}

fn incident(minute: i64) -> WatchEntry {
    let incident = Incident {
        id: format!("w-{minute}"),
        verdict: Verdict::Bad,
        rule: "port-down".into(),
        summary: "x".repeat(2000),
        nodes: "n1".into(),
        start: at(minute),
        last_seen: at(minute),
        end: Some(at(minute)),
        findings: Vec::new(),
        related: Vec::new(),
        jobs: Vec::new(),
        timeline: Vec::new(),
    };
    WatchEntry::Incident(incident.into(), String::new())
}

fn minutes(store: &WatchStore, is_detailed: bool) -> Vec<i64> {
    let mut found = Vec::new();
    store.blocks(is_detailed, [at(0), at(9999)], |_| true, |block| found.push(block.start.as_second() / 60)).unwrap();
    found
}

#[test]
fn summaries_go_first_and_the_file_stays_within_its_limit() {
    let folder = tempfile::tempdir().unwrap();
    let (file, limit) = (folder.path().join("watch.sqlite"), Bytes::kib(400));
    let mut store = WatchStore::open(&file).unwrap();
    store.write("w", &[block(0, true), incident(0)], Bytes::gib(1)).unwrap();
    let day: Vec<WatchEntry> = (0..1440).map(|minute| block(minute, false)).collect();
    store.write("w", &day, Bytes::gib(1)).unwrap();
    assert_eq!(minutes(&store, false).len(), 1440);
    store.write("w", &[], limit).unwrap();
    assert!(file.metadata().unwrap().len() <= limit.0);
    let kept = minutes(&store, false);
    assert!(kept.len() > 200 && kept.iter().copied().eq(1440 - kept.len() as i64..1440), "{kept:?}");
    assert_eq!((minutes(&store, true), store.incidents([at(0), at(1)]).unwrap().len()), (vec![0], 1));
}

#[test]
fn a_time_whose_incidents_were_dropped_no_longer_counts_as_watched() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = WatchStore::open(&folder.path().join("watch.sqlite")).unwrap();
    let stretch = WatchEntry::Stretch(Stretch { node: "n1".into(), number: 1, start: at(0), end: at(500) });
    store.write("w", &(0..500).map(incident).chain([stretch.clone()]).collect::<Vec<_>>(), Bytes::kib(400)).unwrap();
    store.write("w", &[stretch], Bytes::kib(400)).unwrap();
    let oldest = store.incidents([at(0), at(500)]).unwrap()[0].start;
    assert!(oldest > at(0));
    assert_eq!(store.stretches([at(0), at(500)]).unwrap()[0].start, oldest - jiff::SignedDuration::from_mins(1));
}
