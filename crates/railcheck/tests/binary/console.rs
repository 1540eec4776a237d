//! The console's API and its guards.

use std::time::Duration;

use railcheck_lab::{Lab, or_skip, output_of, wait_until};
use serde_json::{Value, json};

use crate::support::*;

pub(crate) const MARKUP: &str = "<img src=x onerror=alert(1)><script>alert(2)</script>";

pub(crate) struct Server {
    pub origin: String,
    pub token: String,
}

impl Server {
    /// Its process id is in serve.pid.
    pub(crate) fn start(lab: &Lab, configuration: &str) -> Self {
        write_files(lab.folder(), &[("state/config.toml", configuration)]);
        let serve = format!("{BINARY} serve --listen 127.0.0.1:0");
        lab.sh(&format!(": > serve.log; {serve} >> serve.log 2>&1 & echo $! > serve.pid")).unwrap();
        let said = || std::fs::read_to_string(lab.folder().join("serve.log")).unwrap();
        assert!(wait_until(Duration::from_secs(20), || said().ends_with('\n')));
        said()
            .trim()
            .split_once("/?token=")
            .map(|(origin, token)| Self { origin: origin.into(), token: token.into() })
            .unwrap()
    }

    /// The status and the body.
    pub(crate) fn raw(&self, lab: &Lab, path: &str, arguments: &[&str]) -> (u16, String) {
        let mut curl = lab.command("curl");
        let text = output_of(
            curl.args(["-s", "--noproxy", "*", "-w", "%{http_code}", &format!("{}{path}", self.origin)])
                .args(arguments),
        )
        .unwrap();
        let (body, status) = text.split_at(text.len() - 3);
        (status.parse().unwrap(), body.to_owned())
    }

    pub(crate) fn get(&self, lab: &Lab, path: &str) -> String {
        self.raw(lab, path, &["--oauth2-bearer", &self.token]).1
    }

    /// With a body, it is a POST.
    pub(crate) fn api(&self, lab: &Lab, path: &str, body: Value) -> (u16, Value) {
        let text = body.to_string();
        let arguments = ["--oauth2-bearer", &self.token, "--json", &text];
        let (status, answer) =
            self.raw(lab, &format!("/api/v1{path}"), &arguments[..if body.is_null() { 2 } else { 4 }]);
        (status, serde_json::from_str(&answer).unwrap_or_else(|_| panic!("{answer}")))
    }

    fn begin(&self, lab: &Lab, order: Value) -> String {
        let (status, answer) = self.api(lab, "/runs", order);
        assert!(status < 300, "{answer}");
        answer["id"].as_str().unwrap().to_owned()
    }

    fn wait_for(&self, lab: &Lab, id: &str, words: &str) {
        let status = || self.api(lab, &format!("/runs/{id}/status"), Value::Null).1.to_string();
        assert!(wait_until(Duration::from_secs(60), || status().contains(words)), "{}", status());
    }

    fn report(&self, lab: &Lab, id: &str) -> Report {
        self.wait_for(lab, id, "\"done\"");
        Report(self.api(lab, &format!("/runs/{id}"), Value::Null).1)
    }

    pub(crate) fn run(&self, lab: &Lab, order: Value) -> Report {
        self.report(lab, &self.begin(lab, order))
    }

    /// Schedules it for a few seconds from now.
    pub(crate) fn run_by_the_clock(&self, lab: &Lab, mut order: Value) -> Report {
        let soon = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(4);
        order["at"] = soon.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%T").to_string().into();
        let (status, added) = self.api(lab, "/schedules", order);
        assert_eq!(status, 201, "{added}");
        let all = || self.api(lab, "/schedules", Value::Null).1["schedules"].as_array().unwrap().clone();
        let started = || Some(all().iter().find(|one| one["id"] == added["id"])?["last_run"].as_str()?.to_owned());
        assert!(wait_until(Duration::from_secs(30), || started().is_some()), "{:?}", all());
        self.report(lab, &started().unwrap())
    }

    /// As its page has it.
    pub(crate) fn node(&self, lab: &Lab, name: &str) -> Value {
        self.api(lab, &format!("/nodes/{name}"), Value::Null).1
    }
}

#[test]
fn each_guard_refuses() {
    let Some(lab) = or_skip(Lab::with_slow_hosts(0)) else { return };
    let server = Server::start(&lab, "[cluster.lab]\nnodes = 'n[1-2]'\n");
    let (bearer, own_origin) =
        (format!("Authorization: Bearer {}", server.token), format!("Origin: {}", server.origin));
    let cookie = format!("Cookie: railcheck-{}={}", server.origin.rsplit(':').next().unwrap(), server.token);
    lab.sh("head -c 17000000 /dev/zero > large").unwrap();
    let order = r#"{"kind": "explain", "text": "x"}"#;
    let cases: [(u16, &str, &[&str]); 15] = [
        (401, "/", &[]),
        (401, "/console.js", &[]),
        (401, "/?token=wrong", &[]),
        (401, "/api/v1/runs", &["-H", "Authorization: Bearer "]),
        (200, "/api/v1/runs", &["-H", &bearer]),
        (200, "/history", &["-H", &cookie, "-H", "Host: localhost:1"]),
        (403, "/history", &["-H", &cookie, "-H", "Host: rebound.example"]),
        (403, "/api/v1/runs", &["-H", &bearer, "-H", "Origin: http://other.example", "-d", order]),
        (403, "/api/v1/runs", &["-H", &cookie, "-H", "Origin: http://127.0.0.1:1", "-d", order]),
        (403, "/api/v1/runs", &["-H", &cookie, "-H", "Sec-Fetch-Site: same-site"]),
        (403, "/api/v1/runs", &["-H", &cookie, "-d", order]),
        (201, "/api/v1/runs", &["-H", &cookie, "-H", &own_origin, "-d", order]),
        (413, "/api/v1/runs", &["-H", &bearer, "--data-binary", "@large"]),
        (413, "/api/v1/runs", &["-H", &bearer, "-H", "Transfer-Encoding: chunked", "--data-binary", "@large"]),
        (404, "/api/v1/runs/nothing", &["-H", &bearer]),
    ];
    for (status, path, arguments) in cases {
        assert_eq!(server.raw(&lab, path, arguments).0, status, "{path} {arguments:?}");
    }

    let orders = [
        ("nodes", json!({ "kind": "diagnose", "nodes": "n1" })),
        ("nodes", json!({ "kind": "diagnose", "cluster": "lab", "nodes": ["n1", "n3"] })),
        ("nodes", json!({ "kind": "bandwidth", "cluster": "lab", "nodes": [] })),
        ("nodes", json!({ "kind": "collective", "cluster": "lab", "nodes": "10.77.0.3" })),
        (
            "servers",
            json!({ "kind": "bandwidth", "cluster": "lab", "model": "mton", "clients": "n1", "servers": "n3" }),
        ),
        ("cluster", json!({ "kind": "diagnose", "cluster": "other" })),
        ("qp", json!({ "kind": "bandwidth", "qp": 9999 })),
        ("max-size", json!({ "kind": "collective", "max-size": 1 })),
        ("gdr", json!({ "kind": "bandwidth", "protocol": "tcp", "gdr": true })),
        ("log", json!({ "kind": "diagnose", "log": "large" })),
        ("cluster", json!({ "kind": "storage", "cluster": "lab" })),
        ("path", json!({ "kind": "storage", "path": "/tmp" })),
        ("jobid", json!({ "kind": "job", "jobid": 1 })),
        ("library-path", json!({ "kind": "collective", "library-path": "large" })),
        ("files", json!({ "kind": "explain", "files": ["large"] })),
        ("kind", json!({ "kind": "fix" })),
        ("kind", json!({ "kind": "profile", "command": ["true"] })),
    ];
    for (field, mut order) in orders {
        let (status, answer) = server.api(&lab, "/runs", order.clone());
        assert!(status == 400 && answer["fields"][field].is_string(), "{answer}");
        order["at"] = "02:00".into();
        assert_eq!(server.api(&lab, "/schedules", order).0, 400);
    }
    assert_eq!(server.api(&lab, "/schedules", json!({ "kind": "memory", "at": "02:00", "force": true })).0, 400);
    assert_eq!(
        server.api(&lab, "/runs", json!({ "kind": "compare", "reference": "large", "subject": "large" })).0,
        404
    );
    for arguments in [
        "profile -- true",
        "explain serve.pid",
        "check --nodes n3 --connect-timeout 1s",
        "test collective --library-path none.so",
        "test storage",
    ] {
        let id = run(&lab, arguments).0["id"].as_str().unwrap().to_owned();
        assert_eq!(server.api(&lab, &format!("/runs/{id}/rerun"), json!({})).0, 403, "{arguments}");
    }
}

#[test]
fn the_api_is_as_its_document_says() {
    let Some(lab) = or_skip(Lab::with_slow_hosts(0)) else { return };
    let server = Server::start(&lab, "");
    let id = server.begin(&lab, json!({ "kind": "runtime" }));
    server.wait_for(&lab, &id, "done");
    assert_eq!(server.api(&lab, &format!("/runs/{id}"), Value::Null).1, run(&lab, &format!("runs show {id}")).0);

    let document = server.api(&lab, "/openapi.json", Value::Null).1;
    for (path, methods) in document["paths"].as_object().unwrap() {
        for (method, body) in [("get", Value::Null), ("post", json!({ "kind": "hardware" }))]
            .into_iter()
            .filter(|(method, _)| methods.get(method).is_some())
        {
            let status = server.api(&lab, &path.replace("{id}", &id).replace("{name}", "none"), body).0;
            assert!(methods[method]["responses"].get(status.to_string()).is_some(), "{method} {path}: {status}");
        }
    }
    let page = server.api(&lab, &format!("/runs?type=diagnostics&search={id}&limit=1"), Value::Null).1;
    assert_eq!((&page["total"], &page["runs"][0]["id"]), (&1.into(), &id.into()));
}

#[test]
fn a_pairs_fault_stands_until_that_pair_passes() {
    let Some(lab) = shaped(4, "50mbit") else { return };
    let server = Server::start(&lab, "[cluster.lab]\nnodes = 'n[1-4]'\n");
    let after = |flags: &str| {
        run(&lab, &format!("test reach {flags}"));
        ["n1", "n2", "n3"].map(|node| server.node(&lab, node)["verdict"].clone())
    };
    drop_packets(&lab, "ip saddr 10.77.0.1 ip daddr 10.77.0.3");
    for flags in ["--nodes n[1-4]", "--nodes n[1-2]", "--nodes n[3-4]", "--nodes n[1-4] --protocol rdma"] {
        assert_eq!(after(flags), ["bad", "good", "bad"], "{flags}");
    }
    assert!(server.get(&lab, "/nodes/n1").contains("value=\"n1,n3,n2,n4\""));
    lab.sh("nft flush ruleset").unwrap();
    assert_eq!(after("--nodes n[1,3]"), ["good"; 3]);
}

#[test]
fn runs_wait_for_their_nodes_and_a_crash_keeps_what_they_had() {
    let Some(lab) = shaped(4, "50mbit") else { return };
    let configuration = "[cluster.lab]\nnodes = 'n[1-4]'\n";
    let server = Server::start(&lab, configuration);
    let long =
        server.begin(&lab, json!({ "kind": "bandwidth", "cluster": "lab", "nodes": "n[1-3]", "model": "fullmesh" }));
    let waiting = server.begin(&lab, json!({ "kind": "hardware", "cluster": "lab", "nodes": "n[3-4]" }));
    server.wait_for(&lab, "last", &format!("waiting for run {long}"));
    assert_eq!(server.api(&lab, &format!("/runs/{}", &long[..6]), Value::Null).0, 202);
    server.api(&lab, &format!("/runs/{}/cancel", &waiting[..6]), json!({}));
    server.wait_for(&lab, &waiting, "done");
    let beside = server.begin(&lab, json!({ "kind": "hardware", "cluster": "lab", "nodes": "n4" }));
    server.wait_for(&lab, &beside, "done");
    server.wait_for(&lab, &long, "round 2");

    lab.sh("kill -KILL $(cat serve.pid)").unwrap();
    let server = Server::start(&lab, configuration);
    let report = Report(server.api(&lab, &format!("/runs/{long}"), Value::Null).1);
    assert!(report.0["interrupted"] == true && !report.points("bandwidth").is_empty(), "{:#}", report.0);
    assert!(wait_until(Duration::from_secs(20), || lab.sh(AGENTS).is_err()));
    let whole = server.run(&lab, json!({ "kind": "resume", "run": long }));
    assert_eq!((&whole.0["interrupted"], whole.points("bandwidth").len()), (&false.into(), 6));

    let elsewhere = start(&lab, "test bandwidth --nodes n[1-4] --model fullmesh");
    server.wait_for(&lab, "last", "outside this console");
    assert_eq!(server.api(&lab, "/runs/last/cancel", json!({})).0, 409);
    lab.sh("kill -INT $(cat railcheck.pid)").unwrap();
    finish(elsewhere);
}
