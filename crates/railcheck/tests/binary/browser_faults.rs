//! The console's front page and a node's page, and the ways of a browser that can lead a form astray. All by keyboard.

use std::time::Duration;

use railcheck_lab::{Lab, wait_until};
use serde_json::{Value, json};

use crate::browser::{Visit, lab_with_browser};
use crate::console::Server;
use crate::support::*;

const CLUSTERS: &str = "[cluster.another]\nnodes = 'n[3-4]'\nexpect = 'absent.toml'\n\
    [cluster.lab]\nnodes = 'n[1-6]'\nlink = '100M'\n";
const QUICK: &str = "cluster=lab&nodes=n[1-5]&duration=400ms";

fn count_runs(lab: &Lab, visit: &Visit) -> u64 {
    visit.server.api(lab, "/runs", Value::Null).1["total"].as_u64().unwrap()
}

#[test]
fn a_cluster_and_its_nodes_show_what_stands() {
    let Some(lab) = lab_with_browser(5) else { return };
    let server = Server::start(&lab, CLUSTERS);
    let visit = Visit::by_keyboard(&lab, &server);
    visit.does(&[".tabs [href$=lab]"]);
    visit.sees(".verdict h1", "unknown lab: 6 untested");

    // The chosen cluster stays, on the way through two tabs.
    visit.does(&[".menu [href$=bandwidth]", ".tabs [href$=reach]"]);
    visit.sees("#command", "test reach --cluster lab");

    visit.go(&format!("/start/bandwidth?{QUICK}"));
    visit.does(&[".primary"]);
    visit.sees(".verdict", "Settings: screen, 400 ms per measurement, 4 streams");
    let healthy = visit.run_id();
    [2, 3].into_iter().for_each(|node| lab.shape(node, "30mbit").unwrap());
    visit.does(&["[action$=rerun] button"]);
    visit.sees(".verdict h1", "n[2-3]: slower than its peers");
    let faulty = visit.run_id();
    visit.does(&[".verdict h1 a"]);
    visit.sees("h1", "2 nodes");

    // A check that passes says nothing of the bandwidth.
    let check = run(&lab, "check --nodes n[1-5] --agent-dir /dev/shm/agents");
    visit.go("/");
    visit.sees(".verdict h1", "bad lab: 2 bad, 1 untested, 3 good");
    visit.sees("#exclude", "--exclude='n[2-3]'");
    visit.sees("#changes", "n[2-3] (2): untested → ✕ bad");
    visit.sees(".tile.untested", "n6");
    visit.photograph("front");
    visit.go("/trends");
    let caption = visit.sees("figcaption", "latest of 2 runs");
    let figures: Vec<f64> = caption.split(' ').filter_map(|word| word.parse().ok()).collect();
    assert!(matches!(figures[..], [_, 80.0..110.0, 20.0..40.0]), "{caption}");
    visit.photograph("trends-worst");

    the_history_finds_runs(&visit, [&healthy, &faulty]);
    runs_are_compared_across_pages(&lab, &visit, [&healthy, &faulty]);

    visit.go("/");
    visit.does(&[".tile[href^='/nodes/n3']"]);
    visit.sees(".verdict", "Keep it out of jobs");
    visit.sees(".finding", "n3 eth0: slower than its peers");
    visit.sees("#figures tbody", "TCP bandwidth at 1 MiB");
    let figure = &server.node(&lab, "n3")["figures"][0];
    assert!(figure["value"].as_f64().unwrap() < 0.4 * figure["all_nodes"]["value"].as_f64().unwrap(), "{figure}");
    visit.sees("#rails", "eth0");
    visit.photograph("node");
    lab.shape(3, "100mbit").unwrap();
    visit.sees("#retest", "with n4, n1, n5");
    visit.does(&["#retest button"]);
    visit.sees(".verdict h1", "Between 4 nodes");
    visit.go("/");
    visit.sees("#exclude", "--exclude=n2");

    // It named no cluster, and another folder for its agents.
    visit.go(&format!("/runs/{}", check.0["id"].as_str().unwrap()));
    visit.does(&["[action$=rerun] button"]);
    assert!(wait_until(Duration::from_secs(20), || visit.run_id() != check.0["id"]));
    visit.sees(".verdict h1", "5 nodes");
    visit.go(&format!("/runs/{}", run(&lab, "explain serve.pid").0["id"].as_str().unwrap()));
    assert!(!visit.sees(".bar", "Save as").contains("Run again"));

    let watch = crate::watch::Watch::start(&lab, "--nodes n[4-5]");
    lab.sh("ip link set p5 down").unwrap();
    watch.wait_for("opened", "n5");
    visit.go("/");
    visit.sees("#open", "n5");
    visit.go("/nodes?name=n5");
    visit.sees("#incidents", "still open");
    watch.stop();
    assert_eq!(server.node(&lab, "n5")["exclude"], true);
    lab.sh("ip link set p5 up").unwrap();
    run(&lab, "check --nodes n5");
    assert_eq!(server.node(&lab, "n5")["verdict"], "good");

    lab.sh("kill $(cat serve.pid)").unwrap();
    let server = Server::start(&lab, &format!("{CLUSTERS}stale_after = '1s'\n"));
    let visit = Visit { server: &server, ..visit };
    visit.go(&format!("/?token={}", server.token));
    visit.sees(".tile.good.stale", "stale");
    visit.photograph("front-stale");
}

fn the_history_finds_runs(visit: &Visit, [healthy, faulty]: [&str; 2]) {
    for (words, count) in [("n3", 3), ("n3 slow-node", 1), ("eth0 n2", 1), (&healthy[..5], 1)] {
        visit.go("/history");
        visit.does(&[&format!("#search = {words}"), ".filters button"]);
        visit.sees(".bar nav", &format!("1, {count} run"));
    }
    let today = jiff::Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::system()).date();
    for query in ["search=n6".to_owned(), format!("until={}", today.yesterday().unwrap().yesterday().unwrap())] {
        visit.go(&format!("/history?{query}"));
        visit.sees("main", "No run matches");
    }
    visit.go(&format!("/history?since={}&until={today}", today.yesterday().unwrap()));
    assert!(visit.sees(".runs", faulty).contains("screen, 400 ms per measurement, 4 streams"));
    assert_eq!(visit.sees(".runs time", ":").split(' ').count(), 3, "a date, a time and a zone");

    visit.browser.emulate(360, "light").unwrap();
    let fits = "document.documentElement.scrollWidth <= 360 && document.querySelector('.runs .badge').getBoundingClientRect().right < 360";
    assert_eq!(visit.browser.evaluate(fits).unwrap(), true);
    visit.browser.emulate(1280, "light").unwrap();
}

fn runs_are_compared_across_pages(lab: &Lab, visit: &Visit, [healthy, faulty]: [&str; 2]) {
    visit.go("/history?type=tests&limit=1");
    visit.does(&[&format!(".runs [value='{faulty}']"), "#compare button"]);
    visit.sees("#ticked", "Tick the run to compare it with");
    visit.go("/history?type=tests&limit=1");
    visit.does(&[
        &format!(".runs [value='{faulty}']"),
        "[rel=next]",
        &format!(".runs [value='{healthy}']"),
        "#compare button",
    ]);
    visit.sees(".verdict h1", "slower than the reference");
    visit.photograph("compared");
    for (format, figures) in [("markdown", "| 1 MiB | "), ("csv", "subject,railcheck bandwidth,,,n")] {
        let text = visit.server.get(lab, &format!("/api/v1/runs/{}?format={format}", visit.run_id()));
        assert!(text.contains(figures) && text.contains("n3") && text.contains("x, beyond noise"), "{text}");
    }
    visit.does(&[&format!("#compared [href$='{faulty}']"), "#compare button"]);
    visit.sees(&format!("#compared [href$='{healthy}']"), "test bandwidth");
}

#[test]
fn what_a_form_shows_is_what_starts_once() {
    let Some(lab) = lab_with_browser(3) else { return };
    let server = Server::start(&lab, CLUSTERS);
    let visit = Visit::by_keyboard(&lab, &server);

    visit.go("/start/latency?cluster=lab&nodes=n[1-2]&duration=50ms");
    visit.does(&[".primary"]);
    visit.sees("figure h3", "latency");
    assert!(visit.browser.evaluate("document.querySelectorAll('figure .dot').length").unwrap().as_u64() > Some(10));
    visit.photograph("report-latency-curve");

    // The total of an incast needs the default duration: at 400 ms it varies by a quarter.
    visit.go("/start/bandwidth");
    visit.does(&["#model [value=mton]"]);
    visit.sees("#clients-error", "name them in “Clients”");
    visit.does(&["#clients-list [value=n1]", "#clients-list [value=n2]", "#servers-list [value=n3]", ".primary"]);
    visit.sees(".verdict h1", "good");
    visit.sees(".heat", "Mb/s");
    assert_eq!(visit.browser.evaluate("document.querySelectorAll('.heat td[class]:not(.shade0)').length").unwrap(), 0);
    visit.photograph("report-mton");
    visit.browser.back().unwrap();
    visit.sees("#command", "--model mton --clients 'n[1-2]' --servers n3");
    let shown = "[...document.querySelectorAll('.ticks :checked')].filter((tick) => tick.checkVisibility()).length";
    assert_eq!(visit.browser.evaluate(shown).unwrap(), 3);

    visit.go("/start/hardware?nodes=n1");
    let before = count_runs(&lab, &visit);
    // A browser may drop the first of two quick requests, so this sends both.
    let twice = "((form) => Promise.all([1, 2].map(() => fetch(form.action, { method: 'post', body: new URLSearchParams(new FormData(form)) }))))(document.forms[0]).then(() => true)";
    visit.browser.evaluate(twice).unwrap();
    assert_eq!(count_runs(&lab, &visit), before + 1);

    for (query, advice) in
        [("latency?protocol=rdma&", "no RDMA adapter"), ("collective?", "no GPU: try the MPI library")]
    {
        visit.go(&format!("/start/{query}nodes=n[1-2]"));
        visit.does(&[".primary"]);
        visit.sees(".verdict", advice);
    }

    texts_are_explained(&lab, &visit);
    a_run_is_scheduled(&lab, &visit);

    // Its site file is missing.
    visit.go("/start/hardware?cluster=another");
    visit.does(&[".primary"]);
    visit.sees(".card", "Failed");
    let failed = visit.run_id();
    lab.sh("kill $(cat serve.pid)").unwrap();
    let server = Server::start(&lab, &CLUSTERS.replace("expect = 'absent.toml'\n", "").replace("3-4", "1-4"));
    let visit = Visit { server: &server, ..visit };
    visit.go(&format!("/history?cluster=another&token={}", server.token));
    visit.sees(".outcome", "Failed");
    visit.does(&[".operations a"]);
    visit.sees("main", "Cluster another · 20");
    visit.photograph("failed");
    assert_eq!(server.api(&lab, &format!("/runs/{failed}"), Value::Null).0, 409);
    visit.does(&["#change", "#nodes = n1", ".primary"]);
    visit.sees(".verdict h1", "1 node");
}

fn texts_are_explained(lab: &Lab, visit: &Visit) {
    let ranks: String = (0..16)
        .map(|rank| {
            format!("#  Rank {rank:2} Group  0 Pid 1 on gpu{} device {} [0x18] NVIDIA H100\n", rank / 8, rank % 8)
        })
        .collect();
    let table = format!(
        "# nThread 1 nGpus 1 minBytes 8 maxBytes 8589934592 step: 2(factor) warmup iters: 5 iters: 20\n{ranks}\
         #       size         count      type   redop    root     time   algbw   busbw #wrong     time   algbw   busbw #wrong\n\
         #        (B)    (elements)                               (us)  (GB/s)  (GB/s)            (us)  (GB/s)  (GB/s)\n\
         8589934592 2147483648 float sum -1 161061 53.33 100.00 0 161061 53.33 100.00 0\n"
    );
    write_files(lab.folder(), &[("job.log", &("step done\n".repeat(2500) + &table))]);
    let file = |name: &str| format!("#files = {}", lab.folder().join(name).display());
    visit.go("/explain");
    visit.does(&["#text = Is this as it should be?", &file("job.log"), "#link = 400G", ".primary"]);
    visit.sees(".verdict", "adapters per node");
    visit.photograph("report-lacks-adapters");
    visit.does(&["#nics = 8", "#hardware button"]);
    visit.sees(".verdict h1", "bad");
    visit.does(&[".finding dd [href^='#']"]);
    assert!(!visit.sees(".source :target", "▶ 25").contains("step done"));

    lab.sh("head -c 17000000 /dev/zero > large").unwrap();
    visit.go("/explain");
    visit.does(&["#text = kept", &file("large"), ".primary"]);
    visit.sees("#text-error", "the limit is 16 MiB");
    let (status, page) =
        visit.server.raw(lab, "/explain", &["--oauth2-bearer", &visit.server.token, "-F", "files=@large"]);
    assert!(status == 413 && page.contains("<nav"), "{page}");
}

fn a_run_is_scheduled(lab: &Lab, visit: &Visit) {
    visit.go("/start/reach?cluster=lab&nodes=n[1-2]");
    visit.does(&["#schedule", "#at = 25:00", ".primary"]);
    visit.sees("#problem", "not a time of day");
    visit.photograph("schedule");
    visit.does(&["#at = 2:30", "#days [value='sat,sun']", ".primary"]);
    visit.sees("#schedules", "Saturday and Sunday at 2:30");
    visit.server.run_by_the_clock(lab, json!({ "kind": "hardware", "cluster": "lab", "nodes": "n2" }));
    visit.go("/schedules");
    visit.sees("#schedules", "Last run");
    visit.photograph("schedules");
    visit.does(&["#schedules button", "#schedules button"]);
    visit.sees("main", "No run is scheduled");
}
