//! Pasting output, with what is known of its hardware.

use axum::body::Bytes;
use axum::extract::multipart::MultipartError;
use axum::extract::{Multipart, Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use railcheck_model::{Paste, Request, RunSummary, Verdict};
use railcheck_options::Command;

use super::fields::Fields;
use super::layout::{page, to_run};
use crate::console::{Console, Shared};
use crate::guard::{MOST_BODY_BYTES, too_large};
use crate::problem::{Problem, blocking};
use crate::values::Values;

pub(super) async fn form(State(console): Shared) -> Markup {
    draw(&console, "", &Values::default(), None)
}

fn hardware<'a>(console: &'a Console, values: &'a Values, problem: Option<&'a Problem>) -> Fields<'a> {
    Fields { console, all: Command::Explain.fields().collect(), values, problem }
}

fn draw(console: &Console, text: &str, values: &Values, problem: Option<&Problem>) -> Markup {
    // A problem of no one field is shown under the text.
    let of_text = problem
        .and_then(|problem| problem.fields.get("text").or(problem.fields.is_empty().then_some(&problem.message)));
    let content = html! {
        h1 { "Explain" }
        form.card method="post" action="/explain" enctype="multipart/form-data" data-drop data-limit=(MOST_BODY_BYTES) data-too-large=(too_large().message) {
            p { "Is this number good? Paste a benchmark's output, a log or a whole mail, or choose a job's logs and dumps. Include the output of " code { "ibstat" } " if you have it." }
            div.fields {
                div.field.wide {
                    label for="text" { "Output" }
                    // A browser drops the first line break.
                    textarea #text name="text" rows="16" spellcheck="false" aria-describedby="text-error" { "\n" (text) }
                    p.error #text-error role="alert" { @if let Some(wrong) = of_text { (wrong) } }
                }
                div.field.wide { label for="files" { "Or files: choose them, or drop them here" } input #files type="file" name="files" multiple; }
            }
            p.muted { "The hardware, where the text does not show it:" }
            (hardware(console, values, problem).draw())
            p.muted { "Equivalent command:" }
            pre.command {
                "railcheck explain FILE..."
                @for (flag, _) in Command::Explain.fields() { " [" (flag) " " (flag.kind.value_name().unwrap_or_default()) "]" }
            }
            p { button.primary { "Explain" } }
        }
    };
    page("Explain", "Explain", content)
}

/// On a report: its hardware, to correct or to complete.
pub(super) fn hardware_form(console: &Console, run: &RunSummary) -> Markup {
    let query = run.form.as_deref().and_then(|address| address.split_once('?')).unwrap_or_default().1;
    html! {
        details.card #hardware open[run.verdict == Verdict::Unknown] {
            summary { "State the hardware, and explain it again" }
            form method="post" action={ "/runs/" (run.id) "/explain" } {
                (hardware(console, &Values::of_form(query.as_bytes()), None).draw())
                button { "Explain again" }
            }
        }
    }
}

pub(super) async fn again(State(console): Shared, Path(name): Path<String>, body: Bytes) -> Result<Redirect, Problem> {
    let explain = move || match console.stored_request(&console.summary(&name)?.id)? {
        Request::Explain(request) => {
            console.repeats.once((&name, &body), || console.explain(request.pastes, &Values::of_form(&body)))
        }
        _ => Err(Problem::invalid("that run explained no text")),
    };
    blocking(explain).await.map(to_run)
}

pub(super) async fn submit(State(console): Shared, mut form: Multipart) -> Result<Response, Problem> {
    let unreadable = |error: MultipartError| match error.status() {
        StatusCode::PAYLOAD_TOO_LARGE => too_large(),
        status => Problem::new(status, error.body_text()),
    };
    let mut pastes: Vec<Paste> = Vec::new();
    let mut values = Values::default();
    let mut refusal = None;
    while let Some(field) = form.next_field().await.map_err(unreadable)? {
        let flag = Command::Explain.fields().map(|(flag, _)| flag).find(|flag| field.name() == Some(flag.name));
        let mut name = field.file_name().unwrap_or("paste").to_owned();
        // The decoder follows a byte-order mark, so a file saved as UTF-16 reads the same.
        let bytes = field.bytes().await.map_err(unreadable)?;
        let text = encoding_rs::UTF_8.decode(&bytes).0.into_owned();
        if bytes.starts_with(&[0x1f, 0x8b]) {
            refusal = Some(Problem::invalid(format!(
                "{name} is compressed: unpack it, or use `railcheck explain`, which reads bundles too"
            )));
        } else if let Some(flag) = flag {
            values = values.with(flag.name, text.trim());
        } else if !text.trim().is_empty() {
            if pastes.iter().any(|known| known.name == name) {
                name += &format!(" ({})", pastes.len() + 1);
            }
            pastes.push(match text.contains('\0') {
                true => Paste { name, binary: bytes.to_vec(), ..Paste::default() },
                false => Paste { name, text, ..Paste::default() },
            });
        }
    }
    let explain = move || {
        let typed = pastes.iter().map(|paste| paste.text.as_str()).collect::<Vec<&str>>().join("\n");
        let outcome = match refusal {
            Some(problem) => Err(problem),
            None => console.repeats.once((&pastes, &values), || console.explain(pastes.clone(), &values)),
        };
        Ok(match outcome {
            Ok(status) => to_run(status).into_response(),
            Err(problem) => (problem.status, draw(&console, &typed, &values, Some(&problem))).into_response(),
        })
    };
    blocking(explain).await
}
