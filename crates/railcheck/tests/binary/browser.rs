//! The console in real Chromium, against the host lab.

use railcheck_lab::jobs::{Job, JobFault, MPIRUN};
use railcheck_lab::{Browser, Lab, or_skip};

use crate::console::{MARKUP, Server};
use crate::support::*;

/// Hosts on links of 100 Mb/s.
pub(crate) fn lab_with_browser(hosts: u8) -> Option<Lab> {
    let with_driver = |mut lab: Lab| lab.start_browser_driver().map(|()| lab);
    let lab = or_skip(Lab::with_hosts(hosts).and_then(Lab::for_mpi).and_then(with_driver))?;
    run(&lab, &format!("check --nodes n[1-{hosts}] --no-store"));
    (1..=hosts).for_each(|node| lab.shape(node, "100mbit").unwrap());
    Some(lab)
}

pub(crate) struct Visit<'a> {
    pub browser: Browser<'a>,
    pub server: &'a Server,
    pub has_mouse: bool,
}

impl<'a> Visit<'a> {
    /// It starts on the front page.
    pub(crate) fn by_keyboard(lab: &'a Lab, server: &'a Server) -> Self {
        let visit = Self { browser: lab.browser().unwrap(), server, has_mouse: false };
        visit.go(&format!("/?token={}", server.token));
        visit
    }

    pub(crate) fn go(&self, path: &str) {
        self.browser.open(&format!("{}{path}", self.server.origin)).unwrap();
    }

    /// A step is a selector to click, or "SELECTOR = TEXT" to type.
    #[track_caller]
    pub(crate) fn does(&self, steps: &[&str]) {
        for step in steps {
            let done = match (step.split_once(" = "), self.has_mouse) {
                (Some((selector, text)), true) => self.browser.type_into(selector, text),
                (Some((selector, text)), false) => self.browser.type_by_keyboard(selector, text),
                (None, true) => self.browser.click(step),
                (None, false) => self.browser.choose_by_keyboard(step),
            };
            done.unwrap();
        }
    }

    #[track_caller]
    pub(crate) fn sees(&self, selector: &str, words: &str) -> String {
        self.browser.wait_for(selector, words).unwrap()
    }

    pub(crate) fn photograph(&self, name: &str) {
        self.browser.photograph(name).unwrap();
    }

    pub(crate) fn run_id(&self) -> String {
        self.browser.evaluate("location.pathname.split('/').pop()").unwrap().as_str().unwrap().to_owned()
    }

    /// Fills in a form, holds its command line against `command`, starts it, and returns the report's heading.
    fn starts(&self, kind: &str, steps: &[&str], command: &str) -> String {
        self.go(&format!("/start/{kind}"));
        self.does(steps);
        assert_eq!(self.sees("#command", command), format!("railcheck {command}"));
        self.photograph(&format!("form-{kind}"));
        self.does(&[".primary"]);
        let heading = self.sees(".verdict h1", "");
        self.photograph(&format!("report-{kind}"));
        heading
    }
}

#[test]
fn each_form_runs_and_runs_are_repeated_cancelled_and_compared() {
    let Some(lab) = lab_with_browser(4) else { return };
    let server = Server::start(&lab, "[cluster.lab]\nnodes = 'n[1-4]'\nlink = '100M'\nstorage_path = '/dev/shm'\n");
    let visit = Visit { has_mouse: true, ..Visit::by_keyboard(&lab, &server) };
    assert_eq!(visit.browser.evaluate("location.search").unwrap(), "");
    for (page, words) in [("history", "No runs yet"), ("trends", "No run has measured"), ("explain", "Paste")] {
        visit.go(&format!("/{page}"));
        visit.sees("main", words);
        visit.photograph(&format!("empty-{page}"));
    }

    let two = ["#nodes-list [value=n1]", "#nodes-list [value=n2]"];
    assert!(
        visit
            .starts("configuration", &[], "check --area network,pcie,gpu,system,storage --cluster lab")
            .contains("4 nodes")
    );
    assert!(
        visit
            .starts("hardware", &two, "check --area hardware,gpu,pcie --cluster lab --nodes 'n[1-2]'")
            .contains("2 nodes")
    );
    visit.starts("runtime", &two, "diagnose --up-to latency --cluster lab --nodes 'n[1-2]'");
    visit.sees(".stages", "TCP median");
    assert!(visit.starts("fabric", &[], "fabric").contains("could not be read"));
    assert!(visit.starts("gpu", &two, "test gpu --cluster lab --nodes 'n[1-2]'").contains("did not run"));
    assert!(visit.starts("storage", &two, "test storage --cluster lab --nodes 'n[1-2]'").contains("did not run"));
    visit.starts("memory", &two[..1], "test memory --cluster lab --nodes n1");
    visit.sees(".stages", "B/s");
    visit.starts("reach", &two, "test reach --cluster lab --nodes 'n[1-2]'");
    let steps = ["#sweep = 8..64", "#port = 7000"];
    visit.starts("latency", &steps, "test latency --cluster lab --sweep 8..64 --port 7000");
    visit.sees(".stages", "TCP median");
    let steps = ["#library [value=mpi]", "#op [value=all-gather-v]", "#nodes = 10.77.0.[1-2]", "#max-size = 256KiB"];
    visit.starts(
        "collective",
        &steps,
        "test collective --cluster lab --library mpi --op all-gather-v --nodes 'n[1-2]' --max-size 256KiB",
    );
    visit.sees("figure h3", "all-gather-v");
    visit.sees(".stages", "MB/s");
    assert!(!visit.sees("figure", "MB/s").contains("Mb/s"));
    visit.starts("mpi", &two, "test mpi --cluster lab --nodes 'n[1-2]'");
    visit.sees(".stages", "Open MPI");
    visit.starts("diagnose", &two, "diagnose --cluster lab --nodes 'n[1-2]'");
    visit.sees(".stages", "Open MPI");

    // A wrong value is explained beside its field, and the others stay.
    visit.go("/start/bandwidth");
    visit.does(&["#duration = soon", "#qp = 2", ".primary"]);
    visit.sees("#duration-error", "'soon' is not");
    assert_eq!(visit.browser.evaluate("document.getElementById('qp').value").unwrap(), "2");
    visit.photograph("form-wrong");

    let steps = ["#model [value=fullmesh]", "#duration = 400ms"];
    assert!(
        visit
            .starts("bandwidth", &steps, "test bandwidth --cluster lab --model fullmesh --duration 400ms")
            .contains("good")
    );
    let healthy = visit.run_id();
    lab.shape(3, "30mbit").unwrap();
    visit.does(&[".bar button"]);
    visit.sees("#stage", "round");
    visit.photograph("progress");
    visit.sees(".verdict h1", "n3: slower than its peers");
    visit.sees(".heat", "✕");
    visit.photograph("report-faulty");
    let faulty = visit.run_id();

    visit.go("/start/bandwidth");
    visit.does(&["#model [value=mton]", "#duration = 10m"]);
    visit.sees("#command", "mton");
    visit.does(&["#clients-list [value=n1]", "#servers = n2", ".primary"]);
    visit.sees("#stage", "1 flow");
    visit.does(&["[action$=cancel] button"]);
    visit.sees(".verdict", "interrupted");

    visit.go("/start/bandwidth?nodes=n[1-2]&duration=400ms&soak=6s");
    visit.does(&[".primary"]);
    visit.sees("#stage", "2 s of 6 s");
    visit.does(&["[action$=cancel] button"]);
    visit.sees(".verdict", "interrupted");
    visit.does(&["[action$=resume] button"]);
    visit.sees(".report", "Soak: 6 s");

    visit.go("/history?type=tests");
    visit.photograph("history");
    visit.does(&[&format!("[value='{healthy}']"), &format!("[value='{faulty}']"), "#compare button"]);
    visit.sees(".verdict h1", "slower than the reference");
    visit.photograph("report-compare");
    visit.go("/trends");
    visit.sees(".figures", "TCP bandwidth");
    visit.photograph("trends");

    visit.go("/explain");
    let table = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/outputs/osu-bw.txt")).unwrap();
    visit.does(&[&format!("#text = {MARKUP}\n{table}"), "#link = 400G", ".primary"]);
    visit.sees(".source", MARKUP);
    visit.sees(".source .bad", "▶");
    assert_eq!(visit.browser.evaluate("document.querySelectorAll('main img, main script').length").unwrap(), 0);
    visit.photograph("report-explain");

    visit.go("/explain");
    let dump = |rank: u32| format!("{}/tests/outputs/dumps/trace_{rank}", env!("CARGO_MANIFEST_DIR"));
    visit.does(&[&format!("#files = {}", [0, 1, 2, 3].map(dump).join("\n")), ".primary"]);
    visit.sees(".verdict h1", "rank 2");
    visit.sees("div.ranks .behind", "!");
    visit.photograph("report-dumps");

    let watch = crate::watch::Watch::start(&lab, "--nodes n[1-4]");
    lab.drop_links(&[2], std::time::Duration::from_secs(2)).unwrap();
    watch.wait_for("opened", "n2");
    watch.stop();
    visit.go("/incidents?since=2m");
    visit.sees("main:has(.lanes .bar)", "1 incident on n[1-4]");
    visit.photograph("incidents");
    visit.does(&[".incidents a"]);
    visit.sees(".verdict h1", "n2 eth0: the link is flapping");
    visit.sees(".figures", "n2 eth0: state");
    visit.photograph("incident");

    let job = Job::mpi(&lab, MPIRUN).unwrap();
    job.plant(JobFault::Sleep, 1).unwrap();
    assert!(visit.starts("job", &["#for = 3s"], "job --cluster lab --for 3s").contains("rank 1"));
}
